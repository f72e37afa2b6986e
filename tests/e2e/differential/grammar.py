"""The shapes of the commands that are sent.

In a shape, <name> is a random word of that kind, [a b] is optional, (a|b) is a choice, {a b} comes
one to four times and {{a b}} hundreds of times, which takes a collection out of its small form.
<#name> is a count followed by that many keys. A shape that is listed twice is drawn twice as often.
"""

_EXPIRY = "EX <ttl>|PX <ttl>|EXAT <second>|PXAT <millisecond>"
_CONDITION = "[(NX|XX|GT|LT)] [(XX|GT|LT)]"
_SCAN = "0 [MATCH <pattern>] COUNT 100000"
_WEIGHED = "[WEIGHTS <score> <score>] [AGGREGATE (SUM|MIN|MAX)]"
_LIMIT = "[LIMIT <index> <index>]"
_STEP = "GET <field>|SET <field=value>|INCRBY <field=value>"
_SORTING = f"[BY <lookup>] {_LIMIT} [{{GET <lookup>}}] [(ASC|DESC)]"
_UNIT = "(m|km|km|KM|ft|mi)"
_SHAPE = f"(BYRADIUS <length>|BYBOX <length> <length>) {_UNIT}"
_AREA = f"(FROMMEMBER <place>|FROMLONLAT <point>|FROMLONLAT <point>) {_SHAPE}"
_CHOICE = "[(ASC|DESC)] [COUNT (<count>|<place>) [ANY]]"
_EXTRAS = "[WITHDIST] [WITHHASH] [WITHCOORD]"

STRINGS = f"""
    SET <string> <value>
    SET <string> <value>
    SET <string> <value> [(NX|XX)] [GET] [({_EXPIRY}|KEEPTTL)] [(NX|XX|KEEPTTL|EX <ttl>)]
    GET <string>
    GET <string>
    GET <string>
    GET <string>
    MGET {{<string>}}
    MGET {{<string>}}
    MSET {{<string> <value>}}
    MSETNX {{<string> <value>}}
    (SETNX|GETSET|APPEND) <string> <value>
    (SETEX|PSETEX) <string> <ttl> <value>
    GETEX <string> [({_EXPIRY}|PERSIST)] [(PERSIST|PX <ttl>)]
    (GETDEL|STRLEN|INCR|DECR) <string>
    (INCRBY|DECRBY) <string> <integer>
    INCRBYFLOAT <string> <score>
    (GETRANGE|SUBSTR) <string> <index> <index>
    SETRANGE <string> <offset> <value>
"""

BITMAPS = """
    SETBIT <string> <offset> (0|1)
    GETBIT <string> <offset>
    BITCOUNT <string> [<index> <index> [(BYTE|BIT)]]
    BITPOS <string> (0|1) [<index> [<index> [(BYTE|BIT)]]]
    BITOP (AND|OR|XOR|NOT) <string> {<string>}
"""

BIT_FIELDS_AND_LCS = f"""
    BITFIELD <string> {{[OVERFLOW (WRAP|SAT)] ({_STEP})}}
    BITFIELD fields {{[OVERFLOW (WRAP|SAT|FAIL)] ({_STEP})}}
    BITFIELD fields OVERFLOW (SAT|FAIL) {{({_STEP})}}
    (BITFIELD|BITFIELD_RO) (<string>|fields) [{{GET <field>}}] [({_STEP}|OVERFLOW SAT)]
    (GET fields|DEL (fields|<string>))
    SET <string> <letters>
    LCS <string> <string> [(LEN|IDX|IDX)] [MINMATCHLEN <integer>] [WITHMATCHLEN] [IDX]
    LCS <string> <string>
"""

KEYS = f"""
    (DEL|UNLINK) <key> [<key>]
    (EXISTS|TOUCH) {{<key>}}
    (TYPE|TTL|PTTL|EXPIRETIME|PEXPIRETIME|PERSIST) <key>
    (TYPE|TTL|PTTL|EXPIRETIME|PEXPIRETIME|PERSIST) <key>
    (EXPIRE|PEXPIRE) <key> <ttl> {_CONDITION}
    (EXPIREAT <key> <second>|PEXPIREAT <key> <millisecond>) {_CONDITION}
    ((RENAME|RENAMENX) <key> <key>|COPY <key> <key> [DB <db>] [REPLACE]|MOVE <key> <db>)
    (KEYS <pattern>|SCAN {_SCAN} [TYPE (string|HASH|list|set|zset|stream)])
    (RANDOMKEY|DBSIZE|OBJECT (IDLETIME|FREQ|ENCODING|REFCOUNT) <key>)
"""

HASHES = f"""
    (HSET|HMSET) <hash> {{<member> <value>}}
    HSET <hash> {{<member> <integer>}}
    HSETNX <hash> <member> <value>
    (HGET|HEXISTS|HSTRLEN) <hash> <member>
    (HMGET|HDEL) <hash> {{<member>}}
    HINCRBY <hash> <member> <integer>
    HINCRBYFLOAT <hash> <member> <score>
    (HLEN|HKEYS|HVALS|HGETALL) <hash>
    HRANDFIELD <hash> [<index> [WITHVALUES]]
    HSCAN <hash> {_SCAN}
"""

LISTS = """
    (LPUSH|RPUSH) <list> {<member>}
    (LPUSH|RPUSH|LPUSHX|RPUSHX) <list> {<value>}
    (LPOP|RPOP) <list> [<count>]
    (LLEN <list>|LINDEX <list> <index>)
    LRANGE <list> <index> <index>
    LTRIM <list> (<index> <index>|1 -2|0 -1)
    (LSET|LREM) <list> <index> <member>
    LINSERT <list> (BEFORE|AFTER) <member> <value>
    LPOS <list> <member> [RANK <index>] [COUNT <count>] [MAXLEN <count>]
    (LMOVE <list> <list> (LEFT|RIGHT) (LEFT|RIGHT)|RPOPLPUSH <list> <list>)
    (BLMOVE <list> <list> (LEFT|RIGHT) (LEFT|RIGHT)|BRPOPLPUSH <list> <list>) <timeout>
    (BLPOP|BRPOP) {<list>} <timeout>
    (LMPOP|BLMPOP <timeout>) <#list> (LEFT|RIGHT) [COUNT <count>]
"""

SETS = f"""
    SADD <set> {{<member>}}
    SADD <set> {{<integer>}}
    (SREM|SMISMEMBER) <set> {{(<member>|<integer>)}}
    (SISMEMBER <set>|SMOVE <set> <set>) (<member>|<integer>)
    (SCARD <set>|SMEMBERS <set>|SPOP <set> (0|100000))
    SRANDMEMBER <set> [<index>]
    (SINTER|SUNION|SDIFF) {{<set>}}
    (SINTERSTORE|SUNIONSTORE|SDIFFSTORE) <set> {{<set>}}
    SINTERCARD <#set> [LIMIT <count>]
    SSCAN <set> {_SCAN}
"""

SORTED_SETS = f"""
    ZADD <zset> {{<score> <member>}}
    ZADD <zset> {{<score> <member>}}
    ZADD <zset> [(NX|XX)] [(GT|LT)] [CH] [INCR] <score> <member> [<score> <member>]
    ZINCRBY <zset> <score> <member>
    (ZREM|ZMSCORE) <zset> {{<member>}}
    ((ZSCORE|ZRANK|ZREVRANK) <zset> <member>|ZCARD <zset>)
    (ZRANGE|ZREVRANGE) <zset> <index> <index> [REV] [WITHSCORES]
    ZRANGE <zset> <bound> <bound> BYSCORE [REV] {_LIMIT} [WITHSCORES]
    (ZRANGEBYSCORE|ZREVRANGEBYSCORE) <zset> <bound> <bound> [WITHSCORES] {_LIMIT}
    ZRANGESTORE <zset> <zset> (<index> <index>|<bound> <bound> BYSCORE {_LIMIT}) [REV]
    ((ZCOUNT|ZREMRANGEBYSCORE) <zset> <bound> <bound>|ZREMRANGEBYRANK <zset> <index> <index>)
    ((ZPOPMIN|ZPOPMAX) <zset> [<count>]|(BZPOPMIN|BZPOPMAX) {{<zset>}} <timeout>)
    (ZMPOP|BZMPOP <timeout>) <#zset> (MIN|MAX) [COUNT <count>]
    (ZUNION|ZINTER) (<#zset>|2 <zset> (<zset>|<set>) {_WEIGHED}) [WITHSCORES]
    (ZUNIONSTORE|ZINTERSTORE) <zset> (<#zset>|2 (<zset>|<set>) <zset> {_WEIGHED})
    (ZDIFF <#zset> [WITHSCORES]|ZDIFFSTORE <zset> <#zset>|ZINTERCARD <#zset> [LIMIT <count>])
    ZRANDMEMBER <zset> [<index> [WITHSCORES]]
    ZSCAN <zset> {_SCAN}
    ZADD names {{0 <member>}}
    (ZRANGEBYLEX|ZREVRANGEBYLEX) names <name> <name> {_LIMIT}
    (ZRANGE|ZRANGESTORE <zset>) names <name> <name> BYLEX [REV] {_LIMIT}
    (ZLEXCOUNT|ZLEXCOUNT|ZREMRANGEBYLEX) names <name> <name>
"""

SORTING = f"""
    RPUSH queue {{(<integer>|<integer>|<score>)}}
    RPUSH queue {{(<integer>|<member>)}}
    (LTRIM queue (-60 -1|-60 -1|-9 -1|1 0)|DEL (<list>|<set>|<zset>|<w>|<h>))
    (RPUSH <list>|SADD <set>|ZADD <zset> <score>) (<integer>|<score>)
    (SET <w>|HSET <h> a) (<count>|<count>|<score>|<value>)
    (SORT|SORT_RO) queue {_SORTING} [ALPHA]
    SORT queue {_SORTING} [BY <lookup>] [ALPHA] [STORE <list>]
    (SORT|SORT_RO) (<list>|<set>|<zset>) {_SORTING} [STORE <list>]
"""

GEO = f"""
    GEOADD <places> {{<point> <place>}}
    GEOADD <places> [(NX|XX)] [CH] [(NX|XX)] {{<point> (<place>|<number>)}}
    (ZADD <places> <score> <place>|ZSCORE <places> <place>|ZRANGE <zset> 0 -1 WITHSCORES)
    GEODIST <places> <place> <place> [{_UNIT}]
    (GEOPOS|GEOHASH) <places> {{<place>}}
    GEOSEARCH <places> {_AREA} {_CHOICE} {_EXTRAS}
    GEOSEARCH <places> {_CHOICE} [{_SHAPE}] [{_AREA}] [FROMMEMBER <place>]
    GEOSEARCHSTORE <zset> <places> {_AREA} {_CHOICE} [(STOREDIST|STOREDIST|WITHDIST)]
    (GEORADIUS|GEORADIUS_RO) <places> <point> <length> {_UNIT} {_CHOICE} {_EXTRAS}
    (GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO) <places> <place> <length> {_UNIT} {_CHOICE} {_EXTRAS}
    (GEORADIUS <places> <point>|GEORADIUSBYMEMBER <places> <place>) <length> {_UNIT} {_CHOICE} \
        {{(STORE|STOREDIST) <zset>}}
"""

HYPERLOGLOGS = """
    PFADD <sketch> [{<element>}]
    PFADD <sketch> {(<element>|<value>)}
    PFADD <sketch> ({<member>}|{<element>}|{<element>}|{{<element>}})
    PFCOUNT <sketch>
    PFCOUNT {<sketch>}
    PFMERGE <sketch> [<sketch>] [<sketch>]
    GET <sketch>
    GET <sketch>
    (DEL {<sketch>}|DEL {<sketch>}|SET <sketch> <made-up-sketch>)
"""

# Those that a proxy answers itself, in a transaction too.
READS = """
    (GET|STRLEN) <string>
    (MGET|EXISTS) {<key>}
    GETRANGE <string> <index> (<index>|<offset>)
    (TYPE|TTL|PTTL|GET|HLEN) <key>
    ((HGET|HEXISTS|HSTRLEN) <hash> <member>|HMGET <hash> {(<member>|<number>)})
    (HLEN|HKEYS|HVALS|HGETALL) <hash>
"""

GROWTH = """
    HSET <hash> {{<number> <number>}}
    RPUSH <list> {{<member>}}
    SADD <set> {{<number>}}
    ZADD <zset> {{<score> <number>}}
    GEOADD <places> {{<point> <number>}}
    SET <string> <large>
    SET <string> <large>
"""

CONNECTION = """
    (PING [<value>]|ECHO <value>|TIME)
    (SELECT <db>|SELECT 0|SWAPDB <db> <db>)
    (CLIENT SETNAME <member>|CLIENT GETNAME|PUBLISH <member> <value>)
    (NOSUCHCOMMAND [{<value>}]|(OBJECT|CLIENT|SCRIPT) NOSUCHSUBCOMMAND)
    (EXEC|DISCARD|UNWATCH|WATCH {<key>})
"""

FLUSHES = "(FLUSHDB|FLUSHALL) [(SYNC|ASYNC)]"

FAMILIES = [STRINGS + BITMAPS, KEYS, HASHES, LISTS, SETS, SORTED_SETS, BIT_FIELDS_AND_LCS, SORTING,
            GEO, HYPERLOGLOGS]

# Each runs the command in ARGV.
SCRIPTS = [
    "return redis.call(unpack(ARGV))",
    "return redis.pcall(unpack(ARGV))",
    "redis.setresp(3) return redis.pcall(unpack(ARGV))",
]
