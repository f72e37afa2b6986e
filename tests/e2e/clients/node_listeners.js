// Node.js libraries that listen to the server, or take it for a cluster.
// Usage: node node_listeners.js SCENARIO HOST PORT
'use strict';

const assert = require('node:assert/strict');
const {once} = require('node:events');
const http = require('node:http');
const {setTimeout: sleep} = require('node:timers/promises');
const {createClient} = require('redis');

const [scenario, host, port] = process.argv.slice(2);
const connect = (options) => createClient({socket: {host, port}, ...options}).connect();

async function until(condition) {
  while (!await condition()) await sleep(5);
}

// Two socket.io servers, each with a browser, share their rooms through the adapter.
async function chat(makeAdapter) {
  const sides = [];
  for (const name of ['left', 'right']) {
    const web = http.createServer().listen(0, '127.0.0.1');
    await once(web, 'listening');
    const server = new (require('socket.io').Server)(web, {adapter: await makeAdapter()});
    server.on('connection', (socket) => socket.join(['lobby', name]));
    const browser = require('socket.io-client').io(`http://127.0.0.1:${web.address().port}`,
        {transports: ['websocket'], forceNew: true});
    const heard = [];
    browser.on('say', (text) => heard.push(text));
    await once(browser, 'connect');
    sides.push({server, heard});
  }
  const [left, right] = sides;
  await until(async () => (await left.server.fetchSockets()).length === 2);
  const lines = Array.from({length: 20}, (_, i) => `line ${i}`);
  lines.forEach((line) => left.server.to('lobby').emit('say', line));
  await until(() => right.heard.length >= lines.length);
  right.server.to('left').emit('say', Buffer.from([0, 255]));
  await until(() => left.heard.length > lines.length);
  assert.deepEqual(right.heard, lines);
  assert.deepEqual(left.heard, [...lines, Buffer.from([0, 255])]);
}

const streamsAdapter = () => chat(async () =>
  require('@socket.io/redis-streams-adapter').createAdapter(await connect({RESP: 2})));

const shardedAdapter = () => chat(async () =>
  require('@socket.io/redis-adapter').createShardedAdapter(await connect(), await connect()));

async function clientSideCache() {
  const cache = new (require('redis').BasicClientSideCache)();
  const reader = await connect({RESP: 3, clientSideCache: cache});
  const writer = await connect();
  for (const key of ['{a}', '{b}']) {
    await writer.set(key, 'first');
    const hits = cache.stats().hitCount;
    assert.deepEqual([await reader.get(key), await reader.get(key)], ['first', 'first']);
    assert.equal(cache.stats().hitCount, hits + 1);
    await writer.set(key, 'second');
    await reader.ping();
    assert.equal(await reader.get(key), 'second');
    await reader.set(key, 'own');
    assert.equal(await reader.get(key), 'own');
  }
  assert.deepEqual(await reader.mGet(['{a}', '{b}']), ['own', 'own']);
  await writer.flushAll();
  await reader.ping();
  assert.deepEqual(await reader.mGet(['{a}', '{b}']), [null, null]);
}

async function cluster() {
  const {Cluster} = require('ioredis');
  const client = new Cluster([{host, port}], {shardedSubscribers: true});
  const keys = Array.from({length: 50}, (_, i) => `item:${i}`);
  await Promise.all(keys.map((key) => client.set(key, key)));
  assert.deepEqual(await Promise.all(keys.map((key) => client.get(key))), keys);
  assert.equal(client.nodes('master').length, 1);
  assert.deepEqual(await client.multi().incr('{u}n').get('{u}n').exec(), [[null, 1], [null, '1']]);
  assert.equal(await client.eval("return redis.call('GET', KEYS[1])", 1, 'item:7'), 'item:7');
  await client.ssubscribe('news');
  const heard = once(client, 'smessage');
  assert.equal(await client.spublish('news', 'hello'), 1);
  assert.deepEqual((await heard).slice(0, 2), ['news', 'hello']);
}

({streamsAdapter, shardedAdapter, clientSideCache, cluster})[scenario]().then(() => {
  console.log('done');
  process.exit(0);
});
