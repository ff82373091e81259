// Loaded by mocha before Recombee's tests, which name Recombee's own host and reset the database.
// It confines the process to one loopback port, and points the client there. See recombee_suite.py.
"use strict";

const assert = require("node:assert/strict");
const dns = require("node:dns");
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const tls = require("node:tls");

const HOST = "127.0.0.1";
const { SUITE_PORT, SUITE_CLIENT, SUITE_ANSWERS } = process.env;
const ADDRESS = `${HOST}:${SUITE_PORT}`;
const TESTS = path.join(SUITE_CLIENT, "test");

// Many tests never finish after an error that they do not expect, and would wait for 150 seconds.
const TIMEOUT_MS = 10_000;
const REFUSED_TIMEOUT_MS = 200;
let runningTest;

class BlockedError extends Error {}

function blockOtherHosts() {
  // The server is named by its address, so no lookup is ever needed.
  const resolvers = [dns, dns.promises, dns.Resolver.prototype, dns.promises.Resolver.prototype];
  for (const resolver of resolvers) {
    for (const name of Object.getOwnPropertyNames(resolver)) {
      if (/^(lookup|resolve|reverse)/.test(name)) {
        resolver[name] = (host) => {
          throw new BlockedError(`Blocked a lookup of ${host}`);
        };
      }
    }
  }
  // TLS, http and fetch all connect through here. net.connect passes its arguments as one array.
  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...given) {
    const [options] = given.flat();
    const address = options?.path ?? `${options?.host}:${options?.port}`;
    if (address !== ADDRESS) throw new BlockedError(`Blocked a connection to ${address}`);
    return connect.apply(this, given);
  };
}

function checkBlocking() {
  const host = "recengine.invalid";
  assert.throws(() => dns.lookup(host, () => {}), BlockedError);
  assert.throws(() => dns.promises.resolve4(host), BlockedError);
  assert.throws(() => net.connect(443, host), /Blocked a connection/);
  assert.throws(() => tls.connect(443, host), /Blocked a connection/);
  return assert.rejects(fetch(`https://${host}/`), ({ cause }) => cause instanceof BlockedError);
}

function redirectClient() {
  const { ApiClient } = require(SUITE_CLIENT);
  ApiClient.prototype._getBaseUri = () => ADDRESS;
  assert.equal(new ApiClient("id", "token", { region: "eu-west" }).baseUri, ADDRESS);
  // This module builds the one client that every test uses, and sends nothing.
  assert.equal(require(path.join(TESTS, "set-environment.js")).client.baseUri, ADDRESS);
}

// The tests sleep while Recombee catches up with their writes. Here a write shows at once.
function skipSleeps() {
  const wait = globalThis.setTimeout;
  globalThis.setTimeout = (callback, delay, ...rest) => {
    const caller = new Error().stack.split("\n")[2];
    return wait(callback, caller.includes(TESTS) ? 0 : delay, ...rest);
  };
}

// One line for each request, and for each entry of a batch.
function recordAnswers() {
  const send = globalThis.fetch;
  globalThis.fetch = async (request, options) => {
    const route = new URL(request.url).pathname.replace(/^\/[^/]+/, "");
    const batch = route === "/batch/" && (await request.clone().json());
    const response = await send(request, options);
    const answers =
      batch && response.ok
        ? (await response.clone().json()).map(({ code }, n) => [batch.requests[n].path, code])
        : [[route, response.status]];
    fs.appendFileSync(SUITE_ANSWERS, answers.map((pair) => `${JSON.stringify(pair)}\n`).join(""));
    if (answers.some(([, status]) => status === 501)) runningTest?.timeout(REFUSED_TIMEOUT_MS);
    return response;
  };
}

blockOtherHosts();
const isFetchBlocked = checkBlocking();
redirectClient();
skipSleeps();
recordAnswers();

// Mocha runs no test if this fails.
exports.mochaGlobalSetup = () => isFetchBlocked;
exports.mochaHooks = {
  beforeEach() {
    runningTest = this.currentTest.timeout(TIMEOUT_MS);
  },
  afterEach() {
    runningTest = undefined;
  },
};
