// @target sm_80
#define FORMAT Q3_K
#include "product.cuh"
