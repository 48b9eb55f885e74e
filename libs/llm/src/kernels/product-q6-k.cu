// @target sm_80
#define FORMAT Q6_K
#include "product.cuh"
