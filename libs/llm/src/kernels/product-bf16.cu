// @target sm_80
#define FORMAT BF16
#include "product.cuh"
