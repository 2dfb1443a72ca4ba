// Counts of an unknown order, which is summed out, with exponential claims.
data {
  int rows, terms, orders;
  array[rows] int count;
  matrix[rows, terms] x;
  vector[rows] exposure;
  real paid;
}
transformed data {
  int claims = sum(count);
  real centre = log(claims / sum(exposure));
  vector[orders] sizes = linspaced_vector(orders, 1, orders);
}
parameters {
  real baseline, log_claim;
  vector[terms] slopes;
}
model {
  vector[rows] mu = exposure .* exp(baseline + x * slopes);
  vector[orders] logs = -log(sizes) - 2 * sum(mu) ./ (sizes + 1);
  for (k in 1:orders) {
    row_vector[k] weights = reverse(sizes[1:k])' * 2 / (k * (k + 1));
    for (i in 1:rows) if (count[i] > 0) {
      vector[count[i] + 1] q;
      q[1] = 1;
      for (n in 1:count[i]) {
        int m = min(k, n);
        q[n + 1] = mu[i] / n * dot_product(tail(weights, m), segment(q, n - m + 1, m));
      }
      logs[k] += log(q[count[i] + 1]);
    }
  }
  target += log_sum_exp(logs) - claims * log_claim - paid * exp(-log_claim);
  baseline ~ normal(centre, 1.5);
  slopes ~ std_normal();
  log_claim ~ normal(log(paid / claims), 1);
}
generated quantities {
  vector[terms + 2] judged = append_row(baseline, append_row(slopes, exp(log_claim)));
}
