#!/usr/bin/env php
<?php
// Times GETs through phpredis. bench/suite/clients.py describes what a driver takes and prints.

$client = new Redis();
if ($argv[1] === '--version') exit(phpversion('redis') . "\n");
[, $host, $port, $keys, $value, $warmUps, $seconds] = $argv;

function cpuSeconds(): float {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec']
        + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

function timedGet(Redis $client, int $keys, string $value): int {
    $key = sprintf('key:%012d', mt_rand(0, $keys - 1));
    $began = hrtime(true);
    $reply = $client->get($key);
    if ($reply !== $value) throw new RuntimeException("unexpected reply: $reply");
    return hrtime(true) - $began;
}

$client->connect($host, (int) $port);
if ($password = getenv('REDISCLI_AUTH')) $client->auth($password);
for ($i = 0; $i < $warmUps; $i++) timedGet($client, $keys, $value);
echo "ready\n";
stream_get_contents(STDIN);

$latenciesNs = [];
$cpuBefore = cpuSeconds();
$start = hrtime(true);
do {
    $latenciesNs[] = timedGet($client, $keys, $value);
    $elapsed = (hrtime(true) - $start) / 1e9;
} while ($elapsed < $seconds);
echo $elapsed, ' ', cpuSeconds() - $cpuBefore, "\n", implode("\n", $latenciesNs), "\n";
