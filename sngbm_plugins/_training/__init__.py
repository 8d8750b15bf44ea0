"""The lockstep loop and the decisions around it. Nothing here knows a frame or a cluster."""
