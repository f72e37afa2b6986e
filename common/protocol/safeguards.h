// Names for the rules that keep one-sided reads right. Each looks optional and is not: the
// simulator drops them one at a time and must then find a wrong answer.
#pragma once

namespace stele::protocol {

enum class Safeguard {
  // The proxy's checks of a completed read.
  kSessionCheck,
  kLeaseCheck,
  kGenerationCheck,
  kStampCheck,
  kTtlCheck,
  kChecksAfterCompletion,
  kPoisonedLanding,
  kLeaseCountsFromRequest,
  kTtlCountsFromRequest,
  kPushedTtlCountsFromRequest,
  // The proxy's reading of the index.
  kBucketChecksum,
  kChecksumCoversVersion,
  kBucketDatabase,
  kBucketDepth,
  kOverflowFilter,
  kAskSlots,
  kKeyComparison,
  kStampAlive,
  kStampWithinVersion,
  kRetirementsCountFromPost,
  kBucketSlabCheck,
  kMissesConfirmed,
  kMissesConfirmedByVersion,
  kLookUpsPrecedeFetch,
  kReadsFollowFetch,
  kDeadlineConfirmed,
  kClockCountsFromRequest,
  kClockMayDrift,
  kTtlWithinBothBounds,
  // The server's invariants.
  kOpenFirst,
  kSealLast,
  kStampsDieBeforeSeal,
  kDroppedBucketsStayOpen,
  kRevocationOpensBuckets,
  kExtentsListedAfresh,
  kHashesNeverFetched,
  kImmutableRecords,
  kStampChanges,
  kReuseAwaitsSessions,
  kClosingIsNoAcknowledgement,
  kUnacknowledgedReuseEndsSession,
  kNoRenewalPastRetirement,
  kQuietStart,
  kEffectsAwaitCommit,
  // A cluster's rules, as docs/cluster-design.md numbers them.
  kFreshId,       // 1
  kSwapsCompare,  // 2
  kProposalsOutliveTimeout,
  kImportOutlivesLink,
  kCommitAwaitsAll,  // 3
  kRepliesAwaitCommit,
  kSealsAwaitCommit,
  kMandateNeeded,  // 4
  kMandateCountsFromSending,
  kLeaseWithinMandate,  // 5
  kPromiseAwaited,      // 6
  kPromiseOutlastsMandate,
  kOldEpochRefused,
  kLogMustContinue,
  kDropFollowsRecord,  // 7
  kJoinerCounted,      // 8
  kMarkerAwaited,
  kHandoverEndsLeases,  // 9
  kHandoverAwaitsPromise,
  kMoveEndsLeases,  // 10
  kMoveEndsSessions,
  kImportCommitted,
  kRestartNeedsDeath,  // 11
  kRestartWaits,
  // Its log, and what it asks of proxies.
  kCopyForwardsChanges,
  kExpiryLogged,
  kRedirectionIsFinal,
  kHeldRepliesDropped,
  kSlotsExpected,
  // Order within a connection.
  kReadsAwaitEarlierCommands,
  kDescriptorsFixedFirst,
  // A stream over a fabric's writes.
  kChunkChecksum,
  kChunkChecksumCoversPosition,
  // A proxy's following of a cluster.
  kMapChangeAwaitsReplies,
  kResendsComeFirst,
  kLostWritesNeverResent,
  kLostReadsNeverPassWrites,
  kLostWatchFailsExec,
  kBroadcastsNoticeMoves,
  kLostSlotsEndSession,
};

// Always true in the programs. Only the simulator links another definition. Code asks after it has
// found that the rule applies, which keeps the call off the warm path.
bool enforced(Safeguard safeguard);

}  // namespace stele::protocol
