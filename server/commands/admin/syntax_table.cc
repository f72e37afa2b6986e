// The notation is in syntax.h. The trees have the shape of Redis 7.0's, needless blocks included.
#include "common/commands/by_name.h"
#include "server/commands/admin/syntax.h"

namespace stele::server {
namespace {

struct SyntaxRow {
  std::string_view names;
  std::string_view syntax;
};

constexpr SyntaxRow kSyntaxRows[] = {
    // Of several types.
    {"decr dump expiretime get getdel hgetall hkeys hlen hvals incr llen object|encoding "
     "object|freq object|idletime object|refcount persist pexpiretime pttl scard smembers strlen "
     "ttl type xinfo|groups xlen zcard",
     "key"},
    {"del exists mget pfcount sdiff sinter sunion touch unlink watch", "key..."},
    {"geohash geopos sadd smismember srem zmscore zrem", "key member..."},
    {"sismember zscore", "key member"},
    {"lpop rpop spop srandmember zpopmax zpopmin", "key [count:int]"},
    {"lrange ltrim zremrangebyrank", "key start:int stop:int"},
    {"blpop brpop bzpopmax bzpopmin", "key... timeout:real"},
    {"sintercard zintercard", "numkeys:int key... [LIMIT limit:int]"},
    {"hscan sscan zscan", "key cursor:int [MATCH pattern] [COUNT count:int]"},

    // Strings and bitmaps.
    {"set",
     "key value [NX|XX] [GET] [EX seconds:int|PX milliseconds:int|EXAT unix-seconds:time|"
     "PXAT unix-milliseconds:time|KEEPTTL]"},
    {"getex",
     "key [EX seconds:int|PX milliseconds:int|EXAT unix-seconds:time|PXAT unix-milliseconds:time|"
     "PERSIST]"},
    {"append getset setnx", "key value"},
    {"decrby incrby", "key amount:int"},
    {"incrbyfloat", "key amount:real"},
    {"getrange substr", "key start:int end:int"},
    {"setrange", "key offset:int value"},
    {"mset msetnx", "(key value)..."},
    {"setex", "key seconds:int value"},
    {"psetex", "key milliseconds:int value"},
    {"lcs", "key1:key key2:key [LEN] [IDX] [MINMATCHLEN length:int] [WITHMATCHLEN]"},
    {"bitcount", "key [start:int end:int [BYTE|BIT]]"},
    {"bitfield",
     "key [GET (encoding offset:int)|[OVERFLOW (WRAP|SAT|FAIL)] "
     "(SET (encoding offset:int value:int)|INCRBY (encoding offset:int amount:int))]..."},
    {"bitfield_ro", "key [GET (encoding offset:int)]..."},
    {"bitop", "operation destination:key key..."},
    {"bitpos", "key bit:int [start:int [end:int [BYTE|BIT]]]"},
    {"getbit", "key offset:int"},
    {"setbit", "key offset:int bit:int"},

    // Keys.
    {"copy", "source:key destination:key [DB db:int] [REPLACE]"},
    {"expire", "key seconds:int [NX|XX|GT|LT]"},
    {"expireat", "key unix-seconds:time [NX|XX|GT|LT]"},
    {"pexpire", "key milliseconds:int [NX|XX|GT|LT]"},
    {"pexpireat", "key unix-milliseconds:time [NX|XX|GT|LT]"},
    {"keys", "pattern"},
    {"move", "key db:int"},
    {"rename renamenx", "key new-key:key"},
    {"restore restore-asking",
     "key ttl:int payload [REPLACE] [ABSTTL] [IDLETIME seconds:int] [FREQ frequency:int]"},
    {"scan", "cursor:int [MATCH pattern] [COUNT count:int] [TYPE type]"},
    {"sort",
     "key [BY pattern] [LIMIT (offset:int count:int)] [GET pattern]... [ASC|DESC] [ALPHA] "
     "[STORE destination:key]"},
    {"sort_ro",
     "key [BY pattern] [LIMIT (offset:int count:int)] [GET pattern]... [ASC|DESC] [ALPHA]"},

    // Hashes.
    {"hexists hget hstrlen", "key field"},
    {"hdel hmget", "key field..."},
    {"hmset hset", "key (field value)..."},
    {"hsetnx", "key field value"},
    {"hincrby", "key field amount:int"},
    {"hincrbyfloat", "key field amount:real"},
    {"hrandfield", "key [count:int [WITHVALUES]]"},

    // Lists.
    {"lpush lpushx rpush rpushx", "key element..."},
    {"lindex", "key index:int"},
    {"linsert", "key (BEFORE|AFTER) pivot element"},
    {"lpos", "key element [RANK rank:int] [COUNT count:int] [MAXLEN length:int]"},
    {"lrem", "key count:int element"},
    {"lset", "key index:int element"},
    {"lmove", "source:key destination:key (LEFT|RIGHT) (LEFT|RIGHT)"},
    {"blmove", "source:key destination:key (LEFT|RIGHT) (LEFT|RIGHT) timeout:real"},
    {"lmpop", "numkeys:int key... (LEFT|RIGHT) [COUNT count:int]"},
    {"blmpop", "timeout:real numkeys:int key... (LEFT|RIGHT) [COUNT count:int]"},
    {"rpoplpush", "source:key destination:key"},
    {"brpoplpush", "source:key destination:key timeout:real"},

    // Sets and HyperLogLogs.
    {"pfmerge sdiffstore sinterstore sunionstore", "destination:key key..."},
    {"smove", "source:key destination:key member"},
    {"pfadd", "key [element...]"},

    // Sorted sets.
    {"zadd", "key [NX|XX] [GT|LT] [CH] [INCR] (score:real member)..."},
    {"zincrby", "key amount:int member"},
    {"zrank zrevrank", "key member [WITHSCORE]"},
    {"zrandmember", "key [count:int [WITHSCORES]]"},
    {"zcount zremrangebyscore", "key min:real max:real"},
    {"zlexcount zremrangebylex", "key min max"},
    {"zrange", "key start stop [BYSCORE|BYLEX] [REV] [LIMIT (offset:int count:int)] [WITHSCORES]"},
    {"zrangestore",
     "destination:key source:key start stop [BYSCORE|BYLEX] [REV] [LIMIT (offset:int count:int)]"},
    {"zrevrange", "key start:int stop:int [WITHSCORES]"},
    {"zrangebylex", "key min max [LIMIT (offset:int count:int)]"},
    {"zrevrangebylex", "key max min [LIMIT (offset:int count:int)]"},
    {"zrangebyscore", "key min:real max:real [WITHSCORES] [LIMIT (offset:int count:int)]"},
    {"zrevrangebyscore", "key max:real min:real [WITHSCORES] [LIMIT (offset:int count:int)]"},
    {"zdiff", "numkeys:int key... [WITHSCORES]"},
    {"zdiffstore", "destination:key numkeys:int key..."},
    {"zinter zunion",
     "numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE (SUM|MIN|MAX)] [WITHSCORES]"},
    {"zinterstore zunionstore",
     "destination:key numkeys:int key... [WEIGHTS weight:int...] [AGGREGATE (SUM|MIN|MAX)]"},
    {"zmpop", "numkeys:int key... (MIN|MAX) [COUNT count:int]"},
    {"bzmpop", "timeout:real numkeys:int key... (MIN|MAX) [COUNT count:int]"},

    // Places.
    {"geoadd", "key [NX|XX] [CH] (longitude:real latitude:real member)..."},
    {"geodist", "key member1 member2 [M|KM|FT|MI]"},
    {"georadius",
     "key longitude:real latitude:real radius:real (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] "
     "[COUNT count:int [ANY]] [ASC|DESC] [STORE key] [STOREDIST key]"},
    {"georadius_ro",
     "key longitude:real latitude:real radius:real (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] "
     "[COUNT count:int [ANY]] [ASC|DESC]"},
    {"georadiusbymember",
     "key member radius:real (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] "
     "[COUNT count:int [ANY]] [ASC|DESC] [STORE key] [STOREDIST key]"},
    {"georadiusbymember_ro",
     "key member radius:real (M|KM|FT|MI) [WITHCOORD] [WITHDIST] [WITHHASH] "
     "[COUNT count:int [ANY]] [ASC|DESC]"},
    {"geosearch",
     "key (FROMMEMBER member|FROMLONLAT (longitude:real latitude:real)) "
     "(BYRADIUS radius:real (M|KM|FT|MI)|BYBOX width:real height:real (M|KM|FT|MI)) "
     "[ASC|DESC] [COUNT count:int [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]"},
    {"geosearchstore",
     "destination:key source:key (FROMMEMBER member|FROMLONLAT (longitude:real latitude:real)) "
     "(BYRADIUS radius:real (M|KM|FT|MI)|BYBOX width:real height:real (M|KM|FT|MI)) "
     "[ASC|DESC] [COUNT count:int [ANY]] [STOREDIST]"},

    // Streams.
    {"xadd",
     "key [NOMKSTREAM] [(MAXLEN|MINID) [=|~] threshold [LIMIT count:int]] (*|id) (field value)..."},
    {"xtrim", "key ((MAXLEN|MINID) [=|~] threshold [LIMIT count:int])"},
    {"xdel", "key id..."},
    {"xsetid", "key last-id [ENTRIESADDED count:int] [MAXDELETEDID id]"},
    {"xrange", "key start end [COUNT count:int]"},
    {"xrevrange", "key end start [COUNT count:int]"},
    {"xread", "[COUNT count:int] [BLOCK milliseconds:int] STREAMS (key... id...)"},
    {"xreadgroup",
     "GROUP (group consumer) [COUNT count:int] [BLOCK milliseconds:int] [NOACK] "
     "STREAMS (key... id...)"},
    {"xack", "key group id..."},
    {"xpending", "key group [[IDLE min-idle-ms:int] start end count:int [consumer]]"},
    {"xclaim",
     "key group consumer min-idle-ms id... [IDLE milliseconds:int] [TIME unix-milliseconds:time] "
     "[RETRYCOUNT count:int] [FORCE] [JUSTID] [LASTID id]"},
    {"xautoclaim", "key group consumer min-idle-ms start [COUNT count:int] [JUSTID]"},
    {"xgroup|create", "key group (id|$) [MKSTREAM] [ENTRIESREAD count:int]"},
    {"xgroup|setid", "key group (id|$) [ENTRIESREAD count:int]"},
    {"xgroup|createconsumer xgroup|delconsumer", "key group consumer"},
    {"xgroup|destroy xinfo|consumers", "key group"},
    {"xinfo|stream", "key [FULL ([COUNT count:int])]"},

    // Connections.
    {"auth", "[username] password"},
    {"hello", "[protocol:int [AUTH (username password)] [SETNAME name]]"},
    {"echo", "message"},
    {"ping", "[message]"},
    {"select", "db:int"},
    {"client|caching", "(YES|NO)"},
    {"client|kill",
     "(address|([ID id:int]|[TYPE (NORMAL|MASTER|SLAVE|REPLICA|PUBSUB)]|[USER username]|"
     "[ADDR address]|[LADDR address]|[SKIPME yes/no])...)"},
    {"client|list", "[TYPE (NORMAL|MASTER|REPLICA|PUBSUB)] [ID (id:int...)]"},
    {"client|no-evict", "(ON|OFF)"},
    {"client|pause", "milliseconds:int [WRITE|ALL]"},
    {"client|reply", "(ON|OFF|SKIP)"},
    {"client|setinfo", "(LIB-NAME name|LIB-VER version)"},
    {"client|setname", "name"},
    {"client|tracking",
     "(ON|OFF) [REDIRECT id:int] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]"},
    {"client|unblock", "id:int [TIMEOUT|ERROR]"},

    // Scripts and functions.
    {"eval eval_ro", "script numkeys:int [key...] [arg...]"},
    {"evalsha evalsha_ro", "sha1 numkeys:int [key...] [arg...]"},
    {"fcall fcall_ro", "function numkeys:int [key...] [arg...]"},
    {"function|delete", "library"},
    {"function|list", "[LIBRARYNAME pattern:string] [WITHCODE]"},
    {"function|load", "[REPLACE] source"},
    {"function|restore", "payload [FLUSH|APPEND|REPLACE]"},
    {"script|exists", "sha1..."},
    {"script|load", "script"},

    // Channels.
    {"publish spublish", "channel message"},
    {"ssubscribe subscribe", "channel..."},
    {"pubsub|numsub pubsub|shardnumsub sunsubscribe unsubscribe", "[channel...]"},
    {"psubscribe", "(pattern)..."},
    {"punsubscribe", "[pattern...]"},
    {"pubsub|channels pubsub|shardchannels", "[pattern]"},

    // The server.
    {"acl|cat", "[category]"},
    {"acl|deluser", "user..."},
    {"acl|dryrun", "user command [arg...]"},
    {"acl|genpass", "[bits:int]"},
    {"acl|getuser", "user"},
    {"acl|log", "[count:int|RESET]"},
    {"acl|setuser", "user [rule...]"},
    {"command|docs command|info latency|histogram", "[command...]"},
    {"command|list", "[FILTERBY (MODULE module|ACLCAT category|PATTERN pattern)]"},
    {"command|getkeys command|getkeysandflags", "command arg..."},
    {"config|get", "(setting)..."},
    {"config|set", "(setting value)..."},
    {"flushall flushdb function|flush script|flush", "[ASYNC|SYNC]"},
    {"info", "[section...]"},
    {"latency|graph latency|history", "event"},
    {"latency|reset", "[event...]"},
    {"lolwut", "[VERSION version:int]"},
    {"memory|usage", "key [SAMPLES count:int]"},
    {"bgsave", "[SCHEDULE]"},
    {"psync", "replicationid offset:int"},
    {"replicaof slaveof", "((host port:int)|(NO ONE))"},
    {"shutdown", "[NOSAVE|SAVE] [NOW] [FORCE] [ABORT]"},
    {"slowlog|get", "[count:int]"},
    {"swapdb", "db1:int db2:int"},
    {"wait", "replicas:int milliseconds:int"},

    // Redis Cluster.
    {"cluster|addslots cluster|delslots", "slot:int..."},
    {"cluster|addslotsrange cluster|delslotsrange", "(first-slot:int last-slot:int)..."},
    {"cluster|count-failure-reports cluster|forget cluster|replicas cluster|replicate "
     "cluster|slaves",
     "node"},
    {"cluster|countkeysinslot", "slot:int"},
    {"cluster|failover", "[FORCE|TAKEOVER]"},
    {"cluster|getkeysinslot", "slot:int count:int"},
    {"cluster|keyslot", "key:string"},
    {"cluster|meet", "ip port:int [bus-port:int]"},
    {"cluster|reset", "[HARD|SOFT]"},
    {"cluster|set-config-epoch", "epoch:int"},
    {"cluster|setslot", "slot:int (IMPORTING node|MIGRATING node|NODE node|STABLE)"},
};

}  // namespace

std::string_view syntax_of(const commands::Command& command) {
  const SyntaxRow* row = commands::row_for<kSyntaxRows>(command);
  return row != nullptr ? row->syntax : "";
}

}  // namespace stele::server
