// @target sm_80
#define FORMAT Q2_K
#include "product.cuh"
