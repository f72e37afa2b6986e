"""What the end-to-end tests are written with. The fixtures that hand it out are in conftest.py."""

from .certificates import Authority, Certificate
from .cluster import Cluster
from .etcd import Etcd
from .fabrics import FABRICS, LOCAL, NONE, Fabric
from .lab import BUILD_DIR, PRELOAD_LIBRARY, SOURCE_DIR, Lab, Stack, TwoShards, program
from .network import Host
from .nodes import Node, Proxy, Server
from .pace import count, eventually, seconds
from .process import Process
from .resp import Client, Closed, Error, Info, Push, Word, bulk, encode, pipeline
from .shared import Shared
from .workload import KIB, LARGE, MIB, meanwhile, number_in, numbered, same, value_of

__all__ = [
    "BUILD_DIR", "FABRICS", "KIB", "LARGE", "LOCAL", "MIB", "NONE", "PRELOAD_LIBRARY",
    "SOURCE_DIR", "Authority", "Certificate", "Client", "Closed", "Cluster", "Error", "Etcd",
    "Fabric", "Host", "Info", "Lab", "Node", "Process", "Proxy", "Push", "Server", "Shared",
    "Stack", "TwoShards", "Word", "bulk", "count", "encode", "eventually", "meanwhile", "number_in",
    "numbered", "pipeline", "program", "same", "seconds", "value_of",
]
