/* D = T C, where T is A B shifted and narrowed to int8 */
#include <stdint.h>

#ifndef NI
#define NI 40
#endif
#ifndef NJ
#define NJ 50
#endif
#ifndef NK
#define NK 70
#endif
#ifndef NL
#define NL 80
#endif

void kernel_2mm(const int8_t A[NI][NK], const int8_t B[NK][NJ], const int8_t C[NJ][NL],
                int32_t D[NI][NL]) {
  int8_t T[NI][NJ];
  for (int i = 0; i < NI; i++)
    for (int j = 0; j < NJ; j++) {
      int32_t sum = 0;
      for (int k = 0; k < NK; k++)
        sum += A[i][k] * B[k][j];
      T[i][j] = (int8_t)(sum >> 8);
    }
  for (int i = 0; i < NI; i++)
    for (int l = 0; l < NL; l++) {
      D[i][l] = 0;
      for (int j = 0; j < NJ; j++)
        D[i][l] += T[i][j] * C[j][l];
    }
}
