// @target sm_80
#define FORMAT Q5_K
#include "product.cuh"
