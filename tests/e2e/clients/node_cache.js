// Ordinary cache work with a Node.js client. Usage: node node_cache.js redis|ioredis URL
'use strict';

const assert = require('node:assert/strict');

const SCRIPT = "return redis.call('INCRBY', KEYS[1], ARGV[1])";

// Calls made in one tick go out as one pipeline.
async function readMany(client) {
  const keys = Array.from({length: 50}, (_, i) => `item:${i}`);
  await Promise.all(keys.map((key) => client.set(key, `value of ${key}`)));
  for (let round = 0; round < 10; round++) {
    const values = await Promise.all(keys.map((key) => client.get(key)));
    assert.deepEqual(values, keys.map((key) => `value of ${key}`));
  }
}

async function nodeRedis(url) {
  const client = await require('redis').createClient({url, name: 'app'}).connect();
  await readMany(client);
  assert.equal(await client.set('k', 'v', {expiration: {type: 'EX', value: 100}}), 'OK');
  assert.equal(await client.set('k', 'w', {condition: 'NX'}), null);
  assert.deepEqual(await client.mGet(['k', 'missing']), ['v', null]);
  assert.deepEqual(await client.multi().incr('n').get('n').exec(), [1, '1']);
  assert.equal(await client.eval(SCRIPT, {keys: ['n'], arguments: ['2']}), 3);
  await client.hSet('h', {f: 'v'});
  assert.deepEqual({...await client.hGetAll('h')}, {f: 'v'});

  const found = new Set();
  for await (const keys of client.scanIterator({MATCH: 'item:*', TYPE: 'string'})) {
    keys.forEach((key) => found.add(key));
  }
  assert.equal(found.size, 50);

  const listener = await client.duplicate().connect();
  let deliver;
  const delivered = new Promise((resolve) => deliver = resolve);
  await listener.subscribe('news', deliver);
  assert.equal(await client.publish('news', 'hello'), 1);
  assert.equal(await delivered, 'hello');
  await listener.close();
  await client.quit();
}

async function ioredis(url) {
  const Redis = require('ioredis');
  const client = new Redis(url, {connectionName: 'app', maxRetriesPerRequest: 0});
  await readMany(client);
  const bytes = Buffer.from(Array.from({length: 100000}, (_, i) => i % 251));
  assert.equal(await client.set('k', bytes, 'PX', 100000), 'OK');
  assert.deepEqual(await client.getBuffer('k'), bytes);
  assert.deepEqual(await client.pipeline().del('k').get('k').exec(), [[null, 1], [null, null]]);
  assert.deepEqual(await client.multi().incr('n').get('n').exec(), [[null, 1], [null, '1']]);
  client.defineCommand('add', {numberOfKeys: 1, lua: SCRIPT});
  assert.deepEqual([await client.add('n', 2), await client.add('n', 2)], [3, 5]);
  assert.equal(await client.client('getname'), 'app');
  assert.equal(new Set((await client.scanStream({match: 'item:*'}).toArray()).flat()).size, 50);
  await client.quit();
}

const [library, url] = process.argv.slice(2);
({redis: nodeRedis, ioredis})[library](url).then(() => console.log('done'));
