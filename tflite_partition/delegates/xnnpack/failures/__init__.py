"""The nodes that XNNPACK claims and then cannot build.

The delegate's rules run before XNNPACK itself sees a node. XNNPACK then checks it three more times: when the
node is defined, when its operator is created, and when that is given its shapes.
"""
