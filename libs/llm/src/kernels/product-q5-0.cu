// @target sm_80
#define FORMAT Q5_0
#include "product.cuh"
