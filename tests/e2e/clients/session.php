<?php
// Serves ten visitors' requests with PHP's own sessions. Usage: php session.php HOST:PORT REQUESTS

ini_set('session.save_handler', 'redis');
ini_set('session.save_path', "tcp://$argv[1]");
ini_set('session.use_cookies', '0');

$items = array_fill(0, 10, 0);
for ($request = 0; $request < (int) $argv[2]; $request++) {
    $visitor = $request % count($items);
    session_id("visitor$visitor");
    session_start();
    if (($_SESSION['items'] ?? 0) !== $items[$visitor]) {
        throw new RuntimeException("visitor $visitor got the wrong session");
    }
    if ($items[$visitor] === 0 || $request % 7 === 0) {
        $_SESSION['items'] = ++$items[$visitor];
    }
    session_write_close();
}
echo "done\n";
