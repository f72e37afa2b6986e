// A job queue's ordinary work. Usage: node node_queue.js bullmq|bull HOST PORT
'use strict';

const assert = require('node:assert/strict');

// Each wait for a job adds listeners to its queue.
require('node:events').defaultMaxListeners = 100;

const DELAY_MS = 100;
const started = [];

async function work(job) {
  started.push(job.name);
  if (job.name === 'doomed' || (job.name === 'flaky' && job.attemptsMade < 2)) {
    throw new Error(`attempt ${job.attemptsMade + 1} failed`);
  }
  if (job.name === 'late') return Date.now() - job.timestamp;
  return {sum: job.data.numbers.reduce((a, b) => a + b)};
}

// Both libraries add and count jobs alike. `result` waits for a job's end.
async function exercise(queue, startWorker, result) {
  const data = {numbers: [1, 2.5, -7]};
  const jobs = [
    await queue.add('minor', data, {priority: 9}),
    await queue.add('urgent', data, {priority: 1}),
    await queue.add('flaky', data, {attempts: 3, backoff: {type: 'fixed', delay: 10}}),
    await queue.add('late', {}, {delay: DELAY_MS}),
    await queue.add('doomed', {}, {attempts: 2}),
    ...await queue.addBulk(Array.from({length: 20}, (_, i) => (
      {name: 'bulk', data: {numbers: [i, i]}}))),
  ];
  const ends = Promise.all(jobs.map((job) => result(job).catch((error) => error.message)));
  startWorker();
  const [minor, urgent, flaky, waited, doomed, ...bulk] = await ends;

  assert.deepEqual([minor, urgent, flaky], Array(3).fill({sum: -3.5}));
  assert.deepEqual(bulk.map((each) => each.sum), bulk.map((_, i) => 2 * i));
  assert.ok(started.indexOf('urgent') < started.indexOf('minor'));
  assert.equal(started.filter((name) => name === 'flaky').length, 3);
  assert.ok(waited >= DELAY_MS, `a delayed job ran after ${waited} ms`);
  assert.equal(doomed, 'attempt 2 failed');
  const {completed, failed, active, waiting} = await queue.getJobCounts();
  assert.deepEqual([completed, failed, active, waiting], [24, 1, 0, 0]);
  assert.deepEqual((await queue.getJob(jobs[0].id)).returnvalue, minor);
  await queue.obliterate();
  assert.equal(await queue.getCompletedCount(), 0);
}

async function bullmq(connection) {
  const {FlowProducer, Queue, QueueEvents, Worker} = require('bullmq');
  const queue = new Queue('{jobs}', {connection});
  const events = new QueueEvents('{jobs}', {connection, lastEventId: '0'});
  const flows = new FlowProducer({connection});
  const total = async (job) => Object.values(await job.getChildrenValues())
      .reduce((sum, child) => sum + child.sum, 0);
  const worker = new Worker('{jobs}', (job) => job.name === 'total' ? total(job) : work(job),
                            {connection, autorun: false});
  await events.waitUntilReady();
  await exercise(queue, () => worker.run(), (job) => job.waitUntilFinished(events));

  const {job} = await flows.add({name: 'total', queueName: '{jobs}', children: [1, 2].map((n) => (
    {name: 'part', queueName: '{jobs}', data: {numbers: [n, 10]}}))});
  assert.equal(await job.waitUntilFinished(events), 23);
  await Promise.all([worker, events, flows, queue].map((each) => each.close()));
}

async function bull(redis) {
  const queue = new (require('bull'))('{jobs}', {redis});
  await exercise(queue, () => queue.process('*', work), (job) => job.finished());
  await queue.close();
}

const [library, host, port] = process.argv.slice(2);
({bullmq, bull})[library]({host, port: Number(port)}).then(() => console.log('done'));
