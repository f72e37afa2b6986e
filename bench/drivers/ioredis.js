#!/usr/bin/env node
// Times GETs through ioredis. bench/suite/clients.py describes what a driver takes and prints.

const {once} = require('events');
const Redis = require('ioredis');

async function run(host, port, keys, value, warmUps, seconds) {
  const client = new Redis({
    ...(port === '0' ? {path: host} : {host, port: Number(port)}),
    password: process.env.REDISCLI_AUTH,
    retryStrategy: null,
  });

  async function timedGet() {
    const key = `key:${String(Math.floor(Math.random() * keys)).padStart(12, '0')}`;
    const began = performance.now();
    const reply = await client.get(key);
    if (reply !== value) throw new Error(`unexpected reply: ${reply}`);
    return Math.round((performance.now() - began) * 1e6);
  }

  for (let i = 0; i < warmUps; i++) await timedGet();
  console.log('ready');
  await once(process.stdin.resume(), 'end');

  const latenciesNs = [];
  const cpuBefore = process.cpuUsage();
  const start = performance.now();
  let elapsed;
  do {
    latenciesNs.push(await timedGet());
    elapsed = (performance.now() - start) / 1e3;
  } while (elapsed < seconds);
  const {user, system} = process.cpuUsage(cpuBefore);
  console.log(`${elapsed} ${(user + system) / 1e6}\n${latenciesNs.join('\n')}`);
  client.disconnect();
}

if (process.argv[2] === '--version') {
  console.log(require('ioredis/package.json').version);
} else {
  run(...process.argv.slice(2));
}
