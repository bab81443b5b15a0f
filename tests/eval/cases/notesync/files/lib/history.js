"use strict";

class History {
  #steps = [];

  record(label, before) {
    this.#steps.push({ label, before });
  }

  steps() {
    return this.#steps;
  }

  /** Forgets the latest step and returns the note as it was before it. */
  undo() {
    return this.#steps.pop()?.before;
  }
}

module.exports = { History };
