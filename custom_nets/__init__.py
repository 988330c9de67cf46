"""Networks and losses: tensors in, tensors out."""

from custom_nets.aspp import ASPP, DASPP
from custom_nets.dcnv3 import DCNv3, dcnv3_sample
from custom_nets.dsru_net import DSRUNet
from custom_nets.losses import PartialDiceCELoss
from custom_nets.resnest import ResNeStBlock

__all__ = ["ASPP", "DASPP", "DCNv3", "DSRUNet", "PartialDiceCELoss", "ResNeStBlock", "dcnv3_sample"]
