"""Network flows: judged by the traffic around them, and alerted on in Elastic Common Schema."""

FLOWS = "flows"
