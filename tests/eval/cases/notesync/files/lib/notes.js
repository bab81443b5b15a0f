"use strict";

/** Reads and saves notes. Callers treat the notes they get as read-only. */
class Notes {
  constructor(server) {
    this.server = server;
  }

  async read(id) {
    return this.server.get(id);
  }

  async save(id, note) {
    await this.server.put(id, note);
  }
}

module.exports = { Notes };
