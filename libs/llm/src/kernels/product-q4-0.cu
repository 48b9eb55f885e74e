// @target sm_80
#define FORMAT Q4_0
#include "product.cuh"
