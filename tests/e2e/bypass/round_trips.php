<?php
// Usage: php round_trips.php HOST PORT ROUNDS

$redis = new Redis();
$redis->connect($argv[1], (int) $argv[2]);
$redis->set('key', 'value');
for ($round = 0; $round < (int) $argv[3]; $round++) {
    if ($redis->get('key') !== 'value') {
        throw new RuntimeException("a wrong reply in round $round");
    }
}
echo "done\n";
