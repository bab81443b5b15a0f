"""Customers, invoices, payments and the journal that ties them together."""

import bisect
import calendar
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, timedelta

from . import money
from .gateway import Gateway

BASIS_POINTS = 10_000
AGING_BUCKETS = ((0, "current"), (30, "1-30"), (60, "31-60"), (90, "61-90"))


class BillingError(Exception):
    """The request breaks a billing rule."""


@dataclass
class Customer:
    id: int
    name: str
    card: str
    tax_rate: int
    terms_days: int


@dataclass(frozen=True)
class Line:
    description: str
    unit_price: int
    quantity: int

    @property
    def amount(self) -> int:
        return self.unit_price * self.quantity


@dataclass(frozen=True)
class Totals:
    subtotal: int
    discount: int
    tax: int

    @property
    def total(self) -> int:
        return self.subtotal - self.discount + self.tax


@dataclass
class Invoice:
    id: int
    customer: Customer
    lines: list[Line] = field(default_factory=list)
    discount_rate: int = 0
    status: str = "draft"
    number: str | None = None
    due: date | None = None
    totals: Totals | None = None


@dataclass
class Payment:
    id: int
    invoice: Invoice
    charge_id: str
    amount: int
    refunds: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    """A change in what a customer owes: positive for a debit, negative for a credit."""

    day: date
    memo: str
    amount: int


@dataclass(frozen=True)
class Statement:
    opening: int
    entries: list[Entry]
    closing: int


def add_months(day: date, months: int) -> date:
    """The same day of a later month, or that month's last day if it is shorter."""
    year, index = divmod(day.year * 12 + day.month - 1 + months, 12)
    last = calendar.monthrange(year, index + 1)[1]
    return date(year, index + 1, min(day.day, last))


class Billing:
    def __init__(self, gateway: Gateway, today: Callable[[], date] = date.today):
        self._gateway = gateway
        self._today = today
        self._customers: dict[int, Customer] = {}
        self._invoices: dict[int, Invoice] = {}
        self._payments: dict[int, Payment] = {}
        self._journal: dict[int, list[Entry]] = {}
        self._last_number = 0

    # Customers

    def add_customer(self, name: str, card: str, tax_rate: int = 0, terms_days: int = 30) -> int:
        """Register a customer. The tax rate is in basis points."""
        if not name.strip():
            raise BillingError("a customer needs a name")
        if not 0 <= tax_rate <= BASIS_POINTS:
            raise BillingError("the tax rate is out of range")
        if terms_days < 0:
            raise BillingError("payment terms cannot be negative")
        customer = Customer(len(self._customers) + 1, name.strip(), card, tax_rate, terms_days)
        self._customers[customer.id] = customer
        self._journal[customer.id] = []
        return customer.id

    def replace_card(self, customer_id: int, card: str) -> None:
        self._customer(customer_id).card = card

    def balance(self, customer_id: int) -> int:
        return sum(entry.amount for entry in self._entries(customer_id))

    # Drafts

    def draft(self, customer_id: int) -> int:
        invoice = Invoice(len(self._invoices) + 1, self._customer(customer_id))
        self._invoices[invoice.id] = invoice
        return invoice.id

    def add_line(self, invoice_id: int, text: str, price: int, quantity: int = 1) -> None:
        invoice = self._invoice(invoice_id, "draft")
        if price <= 0 or quantity <= 0:
            raise BillingError("price and quantity must be positive")
        invoice.lines.append(Line(text, price, quantity))

    def add_prorated(self, invoice_id: int, plan: str, monthly_price: int, first: date) -> None:
        """Bill a plan from its first day through the end of that month."""
        length = calendar.monthrange(first.year, first.month)[1]
        days = length - first.day + 1
        price = money.scale(monthly_price, days, length)
        self.add_line(invoice_id, f"{plan} ({days} of {length} days)", price)

    def set_discount(self, invoice_id: int, rate: int) -> None:
        """Take a share, in basis points, off every line."""
        if not 0 <= rate < BASIS_POINTS:
            raise BillingError("the discount is out of range")
        self._invoice(invoice_id, "draft").discount_rate = rate

    def preview(self, invoice_id: int) -> Totals:
        invoice = self._invoice(invoice_id, "draft")
        subtotal = sum(line.amount for line in invoice.lines)
        discount = money.scale(subtotal, invoice.discount_rate, BASIS_POINTS)
        tax = money.scale(subtotal - discount, invoice.customer.tax_rate, BASIS_POINTS)
        return Totals(subtotal, discount, tax)

    # Issued invoices

    def issue(self, invoice_id: int) -> str:
        """Freeze a draft, give it the next number and debit the customer."""
        invoice = self._invoice(invoice_id, "draft")
        if not invoice.lines:
            raise BillingError("an empty invoice cannot be issued")
        invoice.totals = self.preview(invoice_id)
        self._last_number += 1
        invoice.number = f"INV-{self._last_number:06d}"
        invoice.due = self._today() + timedelta(days=invoice.customer.terms_days)
        invoice.status = "open"
        self._post(invoice.customer, f"Invoice {invoice.number}", invoice.totals.total)
        return invoice.number

    def void(self, invoice_id: int) -> None:
        invoice = self._invoice(invoice_id, "open")
        invoice.status = "void"
        self._post(invoice.customer, f"Void {invoice.number}", -invoice.totals.total)

    def schedule(self, invoice_id: int) -> list[tuple[date, int]]:
        """The dates and amounts to quote to a customer who pays by bank transfer."""
        invoice = self._invoice(invoice_id, "open")
        return [(invoice.due, invoice.totals.total)]

    def render(self, invoice_id: int) -> str:
        invoice = self._invoice(invoice_id, "open", "paid", "void")
        totals = invoice.totals
        rows = [(f"{line.quantity} x {line.description}", line.amount) for line in invoice.lines]
        if totals.discount:
            rows.append(("Discount", -totals.discount))
        rows += [("Tax", totals.tax), ("Total", totals.total)]
        heading = f"{invoice.number}  {invoice.customer.name}  due {invoice.due.isoformat()}"
        body = [f"{label:<48}{money.display(cents):>14}" for label, cents in rows]
        return "\n".join([heading, *body])

    # Payments

    def collect(self, invoice_id: int) -> int:
        """Charge the customer's card for an open invoice and return the payment's id."""
        invoice = self._invoice(invoice_id, "open")
        amount = invoice.totals.total
        charge_id = self._gateway.charge(invoice.customer.card, amount, invoice.number)
        payment = Payment(len(self._payments) + 1, invoice, charge_id, amount)
        self._payments[payment.id] = payment
        invoice.status = "paid"
        self._post(invoice.customer, f"Payment for {invoice.number}", -amount)
        return payment.id

    def refund(self, payment_id: int) -> None:
        """Return money to the card, with a credit note so that nothing falls due again."""
        payment = self._payment(payment_id)
        if payment.refunds:
            raise BillingError("the payment is already refunded")
        amount = payment.amount
        invoice = payment.invoice
        reference = f"{invoice.number}-R{len(payment.refunds) + 1}"
        self._gateway.refund(payment.charge_id, amount, reference)
        payment.refunds.append(amount)
        self._post(invoice.customer, f"Credit note {reference}", -amount)
        self._post(invoice.customer, f"Refund {reference}", amount)

    # Reports

    def statement(self, customer_id: int, start: date, end: date) -> Statement:
        journal = self._entries(customer_id)
        opening = sum(entry.amount for entry in journal if entry.day < start)
        entries = [entry for entry in journal if start <= entry.day < end]
        return Statement(opening, entries, opening + sum(entry.amount for entry in entries))

    def aging(self) -> dict[str, int]:
        """What is owed on open invoices, by the number of days overdue."""
        report = dict.fromkeys([*(label for _, label in AGING_BUCKETS), "over 90"], 0)
        today = self._today()
        for invoice in self._invoices.values():
            if invoice.status == "open":
                late = (today - invoice.due).days
                label = next((name for limit, name in AGING_BUCKETS if late <= limit), "over 90")
                report[label] += invoice.totals.total
        return report

    def net_receipts(self) -> int:
        return sum(payment.amount - sum(payment.refunds) for payment in self._payments.values())

    def monthly_statements(self, customer_id: int, year: int) -> list[Statement]:
        starts = [add_months(date(year, 1, 1), month) for month in range(12)]
        return [self.statement(customer_id, start, add_months(start, 1)) for start in starts]

    # Lookups

    def _customer(self, customer_id: int) -> Customer:
        if customer_id not in self._customers:
            raise BillingError(f"no customer {customer_id}")
        return self._customers[customer_id]

    def _invoice(self, invoice_id: int, *statuses: str) -> Invoice:
        invoice = self._invoices.get(invoice_id)
        if invoice is None:
            raise BillingError(f"no invoice {invoice_id}")
        if invoice.status not in statuses:
            raise BillingError(f"invoice {invoice_id} is {invoice.status}")
        return invoice

    def _payment(self, payment_id: int) -> Payment:
        if payment_id not in self._payments:
            raise BillingError(f"no payment {payment_id}")
        return self._payments[payment_id]

    def _entries(self, customer_id: int) -> list[Entry]:
        return self._journal[self._customer(customer_id).id]

    def _post(self, customer: Customer, memo: str, amount: int) -> None:
        entry = Entry(self._today(), memo, amount)
        bisect.insort(self._journal[customer.id], entry, key=lambda other: other.day)
