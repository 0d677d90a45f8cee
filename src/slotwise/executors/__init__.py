"""The places where work runs. An executor knows nothing of limits or order."""
