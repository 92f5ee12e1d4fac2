"""The Python client of a running Betahat service. It loads none of the service's own code."""

from betahat.client import Client, Model
from betahat.errors import BetahatNote, BetahatWarning, ServiceError
from betahat.logs import Log, Performance

__all__ = ["BetahatNote", "BetahatWarning", "Client", "Log", "Model", "Performance", "ServiceError"]
