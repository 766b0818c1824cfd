"""The framing of P-DATA (PS3.8 9.3.5 and annex E)."""

from struct import Struct

PDU_HEAD = Struct(">BxL")  # type, length
VALUE_HEAD = Struct(">LBB")  # length from the next field on, presentation context, control flags
P_DATA = 4
MORE_OF_A_DATA_SET, END_OF_A_DATA_SET = 0, 2
