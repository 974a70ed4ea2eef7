/* The lengths of a graph's edges become those of its shortest paths */

#ifndef N
#define N 2100
#endif

void kernel_floyd_warshall(double D[N][N]) {
  for (int k = 0; k < N; k++)
    for (int i = 0; i < N; i++)
      for (int j = 0; j < N; j++)
        D[i][j] = D[i][j] < D[i][k] + D[k][j] ? D[i][j] : D[i][k] + D[k][j];
}
