// Counts each visitor's requests in a session, and then visits itself.
// Usage: node express_app.js URL REQUESTS
'use strict';

const assert = require('node:assert/strict');
const {RedisStore} = require('connect-redis');
const express = require('express');
const session = require('express-session');

async function main(url, requests) {
  const client = await require('redis').createClient({url}).connect();
  const app = express();
  app.use(session({
    store: new RedisStore({client}), secret: 'a test', resave: false, saveUninitialized: false,
  }));
  app.get('/add', (request, response) => {
    request.session.items = (request.session.items ?? 0) + 1;
    response.json(request.session.items);
  });
  app.get('/look', (request, response) => response.json(request.session.items));
  const server = await new Promise((resolve) => {
    const listening = app.listen(0, '127.0.0.1', () => resolve(listening));
  });

  const visitors = Array.from({length: 10}, () => ({cookie: '', items: 0}));
  for (let i = 0; i < requests; i++) {
    const visitor = visitors[i % visitors.length];
    const adds = visitor.items === 0 || i % 7 === 0;
    const response = await fetch(`http://127.0.0.1:${server.address().port}/${adds ? 'add' : 'look'}`,
        {headers: {cookie: visitor.cookie}});
    visitor.cookie ||= response.headers.get('set-cookie').split(';')[0];
    assert.equal(await response.json(), adds ? ++visitor.items : visitor.items);
  }
  server.close();
  await client.quit();
}

main(process.argv[2], Number(process.argv[3])).then(() => console.log('done'));
