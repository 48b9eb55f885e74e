// @target sm_80
#define FORMAT Q4_K
#include "product.cuh"
