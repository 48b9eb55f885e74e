// @target sm_80
#define FORMAT Q4_1
#include "product.cuh"
