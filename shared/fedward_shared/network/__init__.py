"""What a hospital and a coordinator on separate machines agree on: certificates, proposals and the stream."""

import os

# gRPC reads this when it is imported. Its own lines would repeat at every attempt to connect.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
