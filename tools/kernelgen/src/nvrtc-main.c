// Usage: nvrtc-main LIBNVRTC NAME [OPTION...] < source > ptx
// Exits with 1 when the source is wrong, and with 2 when the library is.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *library;

static void *find(const char *name) {
  void *symbol = library ? dlsym(library, name) : NULL;
  if (symbol) return symbol;
  fprintf(stderr, "%s\n", dlerror());
  exit(2);
}

static void print_output(void *program, const char *get_size, const char *get_text, FILE *to) {
  size_t size = 0;
  ((int (*)(void *, size_t *))find(get_size))(program, &size);
  char *text = calloc(size + 1, 1);
  ((int (*)(void *, char *))find(get_text))(program, text);
  fputs(text, to);
  free(text);
}

int main(int argc, char **argv) {
  library = dlopen(argv[1], RTLD_NOW);
  int major = 0, minor = 0;
  ((int (*)(int *, int *))find("nvrtcVersion"))(&major, &minor);
  if (major != 12 || minor != 0) {
    fprintf(stderr, "%s is NVRTC %d.%d. Only 12.0 writes PTX that every CUDA 12 driver loads.\n",
            argv[1], major, minor);
    return 2;
  }

  char *source = NULL;
  size_t capacity = 0;
  if (getdelim(&source, &capacity, 0, stdin) < 0) source = "";

  void *program = NULL;
  ((int (*)(void **, const char *, const char *, int, void *, void *))find("nvrtcCreateProgram"))(
      &program, source, argv[2], 0, NULL, NULL);
  int status = ((int (*)(void *, int, char **))find("nvrtcCompileProgram"))(program, argc - 3, argv + 3);
  print_output(program, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog", stderr);
  if (status != 0) return 1;
  print_output(program, "nvrtcGetPTXSize", "nvrtcGetPTX", stdout);
  return 0;
}
