// @target sm_80
#define FORMAT MXFP4
#include "product.cuh"
