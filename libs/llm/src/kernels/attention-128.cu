// @target sm_80
#define HEAD 128
#include "attention.cuh"
