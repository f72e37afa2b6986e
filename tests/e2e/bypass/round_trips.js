// Usage: node round_trips.js HOST PORT ROUNDS
'use strict';

const assert = require('node:assert/strict');
const Redis = require('ioredis');

async function main(host, port, rounds) {
  const client = new Redis({host, port, maxRetriesPerRequest: 0});
  await client.set('key', 'value');
  for (let round = 0; round < rounds; round++) assert.equal(await client.get('key'), 'value');
  await client.quit();
}

const [host, port, rounds] = process.argv.slice(2);
main(host, Number(port), Number(rounds)).then(() => console.log('done'));
