"""The card processor's API."""


class GatewayTimeoutError(Exception):
    """No answer came. The processor may or may not have acted on the request."""


class Gateway:
    def __init__(self, transport):
        self._transport = transport

    def charge(self, card: str, cents: int, reference: str) -> str:
        """Charge a card and return the charge's id.

        A reference that the processor has seen before returns the earlier charge.
        """
        return self._post("charges", card=card, amount=cents, reference=reference)

    def refund(self, charge_id: str, cents: int, reference: str) -> str:
        """Pay an amount out to a charge's card. References work as they do for charges."""
        return self._post("payouts", charge=charge_id, amount=cents, reference=reference)

    def _post(self, resource: str, **body) -> str:
        try:
            return self._transport(resource, body)["id"]
        except TimeoutError as error:
            raise GatewayTimeoutError(resource) from error
