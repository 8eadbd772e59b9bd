"""The formulas of PAPI's papi_events.csv, in libpfm4's names, and the few that go beyond them."""

ZEN1, ZEN2 = "amd64_fam17h_zen1", "amd64_fam17h_zen2"
ZEN3, ZEN4, ZEN5 = "amd64_fam19h_zen3", "amd64_fam19h_zen4", "amd64_fam1ah_zen5"
ZEN = f"{ZEN1} {ZEN2} {ZEN3} {ZEN4} {ZEN5}"
OLD, NEW, AVX512, AVX2 = "hsw bdw skx", "icx spr", "skx icx spr", "bdw adl_glc"
ARM = "arm_n1 arm_v2"
L2, FP = "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS", "FP_ARITH_INST_RETIRED"
TO_L2 = "REQUESTS_TO_L2_GROUP1:RD_BLK_L:RD_BLK_X:LS_RD_BLK_C_S"
LLC, ITLB = "LONGEST_LAT_CACHE:REFERENCE", "L1_ITLB_MISS_L2_ITLB"
DP = f"{FP}:SCALAR_DOUBLE 2*{FP}:128B_PACKED_DOUBLE 4*{FP}:256B_PACKED_DOUBLE"
SP = f"{FP}:SCALAR_SINGLE 4*{FP}:128B_PACKED_SINGLE 8*{FP}:256B_PACKED_SINGLE"
BOTH = f"""{FP}:SCALAR_DOUBLE|{FP}:SCALAR_SINGLE 2*{FP}:128B_PACKED_DOUBLE
    4*{FP}:128B_PACKED_SINGLE|{FP}:256B_PACKED_DOUBLE 8*{FP}:256B_PACKED_SINGLE"""
ZEN1_DP = "DP_ADD_SUB_FLOPS:DP_MULT_FLOPS:DP_MULT_ADD_FLOPS:DP_DIV_FLOPS"
ZEN1_SP = ZEN1_DP.replace("DP", "SP")
RELOADS = ":".join(
    f"TLB_RELOAD_{page}_{outcome}"
    for page in ("1G_L2", "2M_L2", "COALESCED_PAGE", "4K_L2")
    for outcome in ("HIT", "MISS")
)

FORMULAS = [
    ("BR_MSP", OLD, "BR_MISP_RETIRED:CONDITIONAL"),
    ("BR_MSP", NEW, "BR_MISP_RETIRED:COND"),
    ("BR_MSP", ZEN, "RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED"),
    ("BR_MSP", "arm_n1", "BR_MIS_PRED"),
    ("BR_MSP", "arm_v2", "BR_MIS_PRED_RETIRED"),
    ("L1_DCM", f"snb {OLD} {NEW} adl_glc", "L1D:REPLACEMENT"),
    ("L1_DCM", f"{ZEN1} {ZEN2} {ZEN3} {ZEN4}", f"{TO_L2}:CHANGE_TO_X"),
    ("L1_DCM", ZEN5, TO_L2),
    ("L1_DCM", ARM, "L1D_CACHE_REFILL"),
    ("L1_ICM", f"{OLD} {NEW}", "L2_RQSTS:ALL_CODE_RD"),
    ("L1_ICM", f"{ZEN1} {ZEN2}", "REQUESTS_TO_L2_GROUP1:CACHEABLE_IC_READ"),
    ("L1_ICM", ARM, "L1I_CACHE_REFILL"),
    ("L1_ICA", ARM, "L1I_CACHE"),
    ("L1_LDM", "hsw bdw", "L2_TRANS:DEMAND_DATA_RD"),
    ("L1_LDM", "skx", "L2_RQSTS:ALL_DEMAND_DATA_RD"),
    ("L1_STM", "hsw bdw", "L2_TRANS:L1D_WB"),
    ("L1_STM", "skx", "L2_RQSTS:ALL_RFO"),
    ("L2_DCM", OLD, f"{LLC} -1*L2_RQSTS:CODE_RD_MISS"),
    ("L2_DCM", "icx", f"{LLC}S -1*L2_RQSTS:CODE_RD_MISS"),
    ("L2_DCM", "spr", "OFFCORE_REQUESTS:DATA_RD"),
    ("L2_DCM", ZEN, f"{L2}:LS_RD_BLK_C"),
    ("L2_DCM", ARM, "L2D_CACHE_REFILL"),
    ("L2_ICM", f"{OLD} {NEW}", "L2_RQSTS:CODE_RD_MISS"),
    ("L2_ICM", ZEN, f"{L2}:IC_FILL_MISS"),
    ("L2_LDM", f"{OLD} {NEW}", "L2_RQSTS:DEMAND_DATA_RD_MISS"),
    ("L2_LDM", ARM, "L2D_CACHE_REFILL_RD"),
    ("L2_TCM", "snb", "LLC_REFERENCES"),
    ("L2_TCM", f"{OLD} spr", LLC),
    ("L2_TCM", "icx", f"{LLC}S"),
    ("L2_TCM", ZEN, f"{L2}:LS_RD_BLK_C:IC_FILL_MISS"),
    ("L2_TCM", ARM, "L2D_CACHE_REFILL"),
    ("L3_TCA", "snb", "LLC_REFERENCES"),
    ("L3_TCA", f"{OLD} spr", LLC),
    ("L3_TCA", "icx", f"{LLC}S"),
    ("L3_TCA", "arm_v2", "L3D_CACHE"),
    ("L3_TCM", "snb", "LLC_MISSES"),
    ("L3_TCM", f"{OLD} {NEW}", "LONGEST_LAT_CACHE:MISS"),
    ("L3_DCR", f"{OLD} {NEW}", "OFFCORE_REQUESTS:DEMAND_DATA_RD"),
    ("L3_DCW", OLD, "L2_RQSTS:DEMAND_RFO_MISS"),
    ("L3_LDM", OLD, "MEM_LOAD_UOPS_RETIRED:L3_MISS"),
    ("L3_LDM", NEW, "MEM_LOAD_RETIRED:L3_MISS"),
    ("LD_INS", OLD, "MEM_UOPS_RETIRED:ALL_LOADS"),
    ("LD_INS", f"{NEW} adl_glc", "MEM_INST_RETIRED:ALL_LOADS"),
    ("LD_INS", ARM, "LD_SPEC"),
    ("SR_INS", OLD, "MEM_UOPS_RETIRED:ALL_STORES"),
    ("SR_INS", f"{NEW} adl_glc", "MEM_INST_RETIRED:ALL_STORES"),
    ("SR_INS", ARM, "ST_SPEC"),
    ("TLB_DM", OLD, "DTLB_LOAD_MISSES:MISS_CAUSES_A_WALK DTLB_STORE_MISSES:MISS_CAUSES_A_WALK"),
    ("TLB_DM", ZEN, f"L1_DTLB_MISS:{RELOADS}"),
    ("TLB_DM", ARM, "L2D_TLB_REFILL"),
    ("TLB_IM", OLD, "ITLB_MISSES:MISS_CAUSES_A_WALK"),
    ("TLB_IM", f"{ZEN1} {ZEN2}", f"{ITLB}_HIT {ITLB}_MISS:IF1G:IF2M:IF4K"),
    ("TLB_IM", f"{ZEN3} {ZEN4} {ZEN5}", f"{ITLB}_HIT {ITLB}_MISS:COALESCED4K:IF1G:IF2M:IF4K"),
    ("TLB_IM", "arm_v2", "L1I_TLB_REFILL"),
    ("STL_ICY", "hsw bdw", "IDQ:EMPTY"),
    ("STL_ICY", "skx", "IDQ_UOPS_NOT_DELIVERED:CYCLES_0_UOPS_DELIV_CORE"),
    ("STL_ICY", ZEN1, "INSTRUCTION_PIPE_STALL:IC_STALL_ANY"),
    ("STL_ICY", "arm_n1", "STALL_FRONTEND STALL_BACKEND"),
    ("STL_ICY", "arm_v2", "STALL"),
    ("RES_STL", OLD, "RESOURCE_STALLS:ANY"),
    ("RES_STL", ARM, "STALL_BACKEND"),
    ("DP_OPS", AVX2, DP),
    ("DP_OPS", AVX512, f"{DP} 8*{FP}:512B_PACKED_DOUBLE"),
    ("DP_OPS", ZEN1, f"RETIRED_SSE_AVX_OPERATIONS:{ZEN1_DP}"),
    ("SP_OPS", AVX2, SP),
    ("SP_OPS", AVX512, f"{SP} 16*{FP}:512B_PACKED_SINGLE"),
    ("SP_OPS", ZEN1, f"RETIRED_SSE_AVX_OPERATIONS:{ZEN1_SP}"),
    ("FP_OPS", AVX2, BOTH),
    ("FP_OPS", AVX512, f"{BOTH}|{FP}:512B_PACKED_DOUBLE 16*{FP}:512B_PACKED_SINGLE"),
    ("FP_OPS", ZEN1, f"RETIRED_SSE_AVX_OPERATIONS:{ZEN1_DP}:{ZEN1_SP}"),
    ("FP_OPS", f"{ZEN2} {ZEN3} {ZEN4} {ZEN5}", "RETIRED_SSE_AVX_FLOPS:ANY"),
    ("FP_OPS", "arm_v2", "FP_SCALE_OPS_SPEC FP_FIXED_OPS_SPEC"),
]


def formulas_of(family):
    """Each preset's terms, as pairs of a weight and a name."""
    return {
        preset: [(int(w or 1), name) for w, _, name in (t.rpartition("*") for t in terms.split())]
        for preset, families, terms in FORMULAS
        if family in families.split()
    }
