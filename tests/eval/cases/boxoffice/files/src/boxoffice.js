"use strict";

const { randomUUID } = require("node:crypto");

const HOLD_MS = 10 * 60 * 1000;
const REFUND_CUTOFF_MS = 24 * 60 * 60 * 1000;
const MAX_SEATS_PER_ORDER = 8;
const FEE_PER_TICKET = 150;
const MAX_FEE = 600;

class BoxOfficeError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "BoxOfficeError";
    this.code = code;
  }
}

function ensure(condition, code, message) {
  if (!condition) throw new BoxOfficeError(code, message);
}

function sum(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}

function buildRow({ name, length, price }) {
  ensure(/^[A-Z]{1,2}$/.test(name), "invalid", "a row is named by one or two capitals");
  ensure(Number.isInteger(length) && length > 0, "invalid", `row ${name} has no seats`);
  ensure(Number.isInteger(price) && price > 0, "invalid", `row ${name} has no price`);
  return Array.from({ length }, (_, index) => ({
    label: `${name}${index + 1}`,
    price,
    hold: null,
    ticket: null,
  }));
}

class BoxOffice {
  /**
   * `members.isMember(customerId, venueId)` asks the venue's membership service and resolves to
   * a boolean. `now` returns milliseconds since the epoch.
   */
  constructor({ payments, members, now = Date.now }) {
    this.payments = payments;
    this.members = members;
    this.now = now;
    this.shows = new Map();
    this.holds = new Map();
    this.orders = new Map();
    this.tickets = new Map();
  }

  // Shows

  /** Rows are listed from the stage backwards. Until `publicAt`, the show is in presale. */
  createShow(user, { title, startsAt, publicAt = 0, rows }) {
    this.requireStaff(user, user.venueId);
    ensure(typeof title === "string" && title.trim(), "invalid", "a show needs a title");
    ensure(startsAt > this.now(), "invalid", "a show must start in the future");
    const layout = rows.map(buildRow);
    const seats = new Map(layout.flat().map((seat) => [seat.label, seat]));
    ensure(seats.size === layout.flat().length, "invalid", "row names must be unique");
    const show = {
      id: randomUUID(),
      venueId: user.venueId,
      title: title.trim(),
      startsAt,
      publicAt,
      rows: layout,
      seats,
      promotions: new Map(),
    };
    this.shows.set(show.id, show);
    return show.id;
  }

  addPromotion(user, showId, code, percent) {
    const show = this.show(showId);
    this.requireStaff(user, show.venueId);
    ensure(Number.isInteger(percent), "invalid", "a discount is a whole percentage");
    ensure(percent > 0 && percent < 100, "invalid", "the discount is out of range");
    show.promotions.set(code.toUpperCase(), percent);
  }

  upcoming(venueId) {
    return [...this.shows.values()]
      .filter((show) => show.venueId === venueId && show.startsAt > this.now())
      .sort((a, b) => a.startsAt - b.startsAt)
      .map(({ id, title, startsAt }) => ({ id, title, startsAt }));
  }

  seatMap(showId) {
    return this.show(showId).rows.map((row) =>
      row.map((seat) => ({ label: seat.label, price: seat.price, free: this.isFree(seat) })),
    );
  }

  // Holds

  isLive(hold) {
    return hold.paying || hold.expiresAt > this.now();
  }

  isFree(seat) {
    return seat.ticket === null && (seat.hold === null || !this.isLive(seat.hold));
  }

  /** The block of adjacent free seats that is nearest the stage, or null. */
  findAdjacent(showId, count) {
    ensure(Number.isInteger(count) && count > 0, "invalid", "ask for at least one seat");
    for (const row of this.show(showId).rows) {
      let run = [];
      for (const seat of row) {
        run = this.isFree(seat) ? [...run, seat] : [];
        if (run.length === count) return run.map((each) => each.label);
      }
    }
    return null;
  }

  async hold(user, showId, labels) {
    const show = this.show(showId);
    ensure(show.startsAt > this.now(), "closed", "the show has started");
    ensure(labels.length > 0, "invalid", "choose a seat");
    ensure(labels.length <= MAX_SEATS_PER_ORDER, "invalid", "too many seats for one order");
    ensure(new Set(labels).size === labels.length, "invalid", "a seat is listed twice");
    const seats = labels.map((label) => show.seats.get(label));
    ensure(seats.every(Boolean), "missing", "no such seat");
    ensure(seats.every((seat) => this.isFree(seat)), "taken", "a seat is no longer free");
    ensure(show.publicAt <= this.now(), "closed", "the show is not on sale yet");
    const hold = {
      id: randomUUID(),
      customerId: user.id,
      show,
      seats,
      expiresAt: this.now() + HOLD_MS,
      paying: false,
    };
    for (const seat of seats) seat.hold = hold;
    this.holds.set(hold.id, hold);
    return hold.id;
  }

  release(user, holdId) {
    const hold = this.ownHold(user, holdId);
    ensure(!hold.paying, "busy", "a payment is in progress");
    this.dropHold(hold);
  }

  sweepHolds() {
    for (const hold of this.holds.values()) {
      if (!this.isLive(hold)) this.dropHold(hold);
    }
  }

  dropHold(hold) {
    for (const seat of hold.seats) {
      if (seat.hold === hold) seat.hold = null;
    }
    this.holds.delete(hold.id);
  }

  // Orders

  quote(user, holdId, code) {
    const { show, seats } = this.ownHold(user, holdId);
    const percent = code ? show.promotions.get(code.toUpperCase()) : 0;
    ensure(percent !== undefined, "invalid", "unknown promotion");
    const amounts = seats.map((seat) => Math.round((seat.price * (100 - percent)) / 100));
    const fee = Math.min(seats.length * FEE_PER_TICKET, MAX_FEE);
    return { amounts, fee, total: sum(amounts) + fee };
  }

  async checkout(user, holdId, code) {
    const hold = this.ownHold(user, holdId);
    ensure(!hold.paying, "busy", "a payment is in progress");
    const { amounts, fee, total } = this.quote(user, holdId, code);
    hold.paying = true;
    const charge = await this.payments.charge(user.id, total, hold.id);
    hold.paying = false;
    ensure(charge.ok, "payment", charge.reason);
    const order = {
      id: randomUUID(),
      customerId: user.id,
      show: hold.show,
      chargeId: charge.id,
      fee,
      total,
      refunded: 0,
      status: "paid",
    };
    order.tickets = hold.seats.map((seat, index) => this.issue(order, seat, amounts[index]));
    this.orders.set(order.id, order);
    this.dropHold(hold);
    return { orderId: order.id, total, tickets: order.tickets.map((ticket) => ticket.id) };
  }

  issue(order, seat, amount) {
    const ticket = { id: randomUUID(), order, seat, amount, admittedAt: null };
    seat.ticket = ticket;
    this.tickets.set(ticket.id, ticket);
    return ticket;
  }

  receipt(user, orderId) {
    const order = this.order(orderId);
    ensure(order.customerId === user.id, "forbidden", "this is not your order");
    return {
      title: order.show.title,
      status: order.status,
      tickets: order.tickets.map(({ id, seat, amount }) => ({ id, seat: seat.label, amount })),
      fee: order.fee,
      total: order.total,
      refunded: order.refunded,
    };
  }

  // Refunds

  async cancelOrder(user, orderId) {
    const order = this.order(orderId);
    ensure(order.customerId === user.id, "forbidden", "this is not your order");
    ensure(order.status === "paid", "invalid", `the order is ${order.status}`);
    ensure(order.show.startsAt - this.now() >= REFUND_CUTOFF_MS, "closed", "too late to cancel");
    ensure(order.tickets.every((each) => each.admittedAt === null), "used", "a ticket was used");
    const amount = order.total - order.fee;
    order.status = "refunding";
    const refund = await this.payments.refund(order.chargeId, amount, order.id);
    if (!refund.ok) {
      order.status = "paid";
      throw new BoxOfficeError("payment", refund.reason);
    }
    order.status = "refunded";
    order.refunded = amount;
    for (const ticket of order.tickets) ticket.seat.ticket = null;
    return amount;
  }

  // Front of house

  admit(user, showId, ticketId) {
    const show = this.show(showId);
    this.requireStaff(user, show.venueId);
    const ticket = this.tickets.get(ticketId);
    ensure(ticket?.order.show === show, "missing", "no such ticket for this show");
    ensure(ticket.order.status === "paid", "invalid", "the ticket was cancelled");
    ensure(ticket.admittedAt === null, "used", "the ticket was already scanned");
    ticket.admittedAt = this.now();
    return ticket.seat.label;
  }

  salesReport(user, showId) {
    const show = this.show(showId);
    this.requireStaff(user, show.venueId);
    const orders = [...this.orders.values()].filter((order) => order.show === show);
    const sold = [...show.seats.values()].filter((seat) => seat.ticket !== null);
    return {
      capacity: show.seats.size,
      sold: sold.length,
      admitted: sold.filter((seat) => seat.ticket.admittedAt !== null).length,
      fees: sum(orders.map((order) => order.fee)),
      takings: sum(orders.map((order) => order.total - order.refunded)),
    };
  }

  // Lookups

  show(showId) {
    ensure(this.shows.has(showId), "missing", "no such show");
    return this.shows.get(showId);
  }

  order(orderId) {
    ensure(this.orders.has(orderId), "missing", "no such order");
    return this.orders.get(orderId);
  }

  ownHold(user, holdId) {
    const hold = this.holds.get(holdId);
    ensure(hold !== undefined && hold.customerId === user.id, "missing", "no such hold");
    ensure(this.isLive(hold), "expired", "the hold has expired");
    return hold;
  }

  requireStaff(user, venueId) {
    ensure(user.role === "staff" && user.venueId === venueId, "forbidden", "staff only");
  }
}

module.exports = { BoxOffice, BoxOfficeError };
