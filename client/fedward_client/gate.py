"""The release gate. Every number that leaves a site is checked, noised and masked here."""

import hmac
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedward_client.noise import add_noise
from fedward_client.site import Site
from fedward_client.steps import answer
from fedward_shared.arrays import Ints
from fedward_shared.catalogue import QUERIES
from fedward_shared.query import ModelQuery, Query
from fedward_shared.secure_sum.masks import Masks, Roster
from fedward_shared.secure_sum.protocol import MASK_KEYS, NUMBER_BYTES, Hello, Refusal, RefusedError
from fedward_shared.secure_sum.words import to_words
from fedward_shared.study import Privacy


@dataclass(frozen=True)
class Policy:
    """What a site takes part in. With a roster of one, the total would be the site's own numbers."""

    privacy: tuple[Privacy, ...] = ("guarded",)
    min_sites: int = 2
    min_patients: int = 10


@dataclass(frozen=True)
class Identity:
    name: str
    signing_key: Ed25519PrivateKey = field(repr=False)
    noise_secret: bytes = field(repr=False)


class Gate:
    def __init__(self, site: Site, identity: Identity, roster: Roster, policy: Policy) -> None:
        self._site, self._identity, self._roster, self._policy = site, identity, roster, policy
        self._masks: Masks | None = None
        self._request = self._reply = b""

    def hello(self, payload: bytes) -> bytes:
        """Start afresh if the study is this site's and its policy allows it, and offer a new mask key."""
        study, policy = self._site.study, self._policy
        if Hello.model_validate_json(payload) != Hello.of(study):
            raise RefusedError(Refusal.MISMATCH)
        allowed = study.privacy in policy.privacy and study.min_patients >= policy.min_patients
        if not allowed or len(self._roster) < policy.min_sites:
            raise RefusedError(Refusal.POLICY)
        self._masks = Masks(self._identity.name, self._identity.signing_key, self._roster, study.digest().encode())
        self._request = self._reply = b""
        return self._masks.offer.model_dump_json().encode()

    def keys(self, payload: bytes) -> bytes:
        self._started().agree(MASK_KEYS.validate_json(payload))
        return b""

    def sum(self, payload: bytes) -> bytes:
        """Answer an exchange. Two answers under one mask would give away their difference, so numbers must rise."""
        masks, number = self._started(), payload[:NUMBER_BYTES]
        if payload != self._request:
            if number <= self._request[:NUMBER_BYTES]:
                raise RefusedError(Refusal.NUMBER_USED)
            words = np.concatenate([self._release(query) for query in QUERIES.validate_json(payload[NUMBER_BYTES:])])
            masks.apply(int.from_bytes(number), words)
            self._request, self._reply = payload, words.tobytes()
        return self._reply

    def _started(self) -> Masks:
        if self._masks is None:
            raise RefusedError(Refusal.KEYS)
        return self._masks

    def _release(self, query: Query) -> Ints:
        values, parts = answer(self._site, query), query.parts()
        if len(values) != sum(part.length for part in parts):
            raise ValueError(f"the answer to {type(query).__name__} has another size than the query declares")
        if not len(values):
            return values
        if self._site.study.privacy == "guarded" and any(part.noise for part in parts):
            add_noise(values, parts, self._noise_key(query), len(self._roster))
        limit = query.limit(len(self._roster), len(self._site.cases.labels))
        if values.max() > limit or values.min() < -limit:
            raise RefusedError(Refusal.RANGE)
        return to_words(query, values)

    def _noise_key(self, query: Query) -> bytes:
        """The same question about the same data and model gets the same noise, so asking again teaches nothing."""
        model = self._site.models[query.model].digest if isinstance(query, ModelQuery) else b""
        question = query.model_dump_json(exclude={"model"}).encode()
        return hmac.digest(self._identity.noise_secret, self._site.fingerprint + model + question, "sha256")
