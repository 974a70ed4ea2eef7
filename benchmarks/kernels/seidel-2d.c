/* Each step replaces every point, in place, by the mean of nine */

#ifndef STEPS
#define STEPS 20
#endif
#ifndef N
#define N 2300
#endif

void kernel_seidel_2d(double A[N][N]) {
  for (int t = 0; t < STEPS; t++)
    for (int i = 1; i < N - 1; i++)
      for (int j = 1; j < N - 1; j++)
        A[i][j] = (A[i - 1][j - 1] + A[i - 1][j] + A[i - 1][j + 1] +
                   A[i][j - 1] + A[i][j] + A[i][j + 1] +
                   A[i + 1][j - 1] + A[i + 1][j] + A[i + 1][j + 1]) / 9;
}
