"use strict";

/** The payment provider. Each call resolves to { ok: true, id } or { ok: false, reason }. */
class Payments {
  constructor(send) {
    this.send = send;
  }

  charge(customerId, cents, reference) {
    return this.request("charge", { customerId, cents, reference });
  }

  refund(chargeId, cents, reference) {
    return this.request("refund", { chargeId, cents, reference });
  }

  async request(action, body) {
    try {
      const { id } = await this.send(action, body);
      return { ok: true, id };
    } catch (error) {
      return { ok: false, reason: error.message };
    }
  }
}

module.exports = { Payments };
