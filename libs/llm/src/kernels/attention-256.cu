// @target sm_80
#define HEAD 256
#include "attention.cuh"
