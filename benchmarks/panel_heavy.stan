// panel_ridge with t errors, standardised. Each firm's mean level is a parameter.
data {
  int row_count;
  int spells;
  int terms;
  int periods;
  vector[row_count] y;
  matrix[row_count, 1 + terms] x;  // the lag, then the principal directions
  array[row_count] int period;
  array[spells] int lengths;
  vector[spells] initial;
  matrix[spells, terms] means;
  matrix[terms, terms] to_slopes;
}
transformed data {
  matrix[row_count, 1 + terms + periods] within = append_col(x, rep_matrix(0, row_count, periods));
  matrix[spells, 1 + terms + periods] between;
  array[row_count] int spell;
  for (n in 1:row_count) within[n, 1 + terms + period[n]] = 1;
  int at = 0;
  for (i in 1:spells) {
    for (n in at + 1:at + lengths[i]) spell[n] = i;
    for (j in 1:cols(within)) {
      between[i, j] = mean(within[at + 1:at + lengths[i], j]);
      within[at + 1:at + lengths[i], j] -= between[i, j];
    }
    at += lengths[i];
  }
  matrix[spells, cols(within) + 1 + terms] by_spell = append_col(between, append_col(initial, means));
}
parameters {
  real rho;
  vector[terms] alpha;
  sum_to_zero_vector[periods] shifts;
  real kappa;
  real g0;
  vector[terms] g;
  real p0;
  vector[terms] p;
  real<lower=0> sigma;
  real<lower=0> effect_sd;
  real<lower=0> initial_sd;
  real<lower=0> w;
  real<lower=0> excess;
  vector[spells] level;
}
model {
  vector[cols(within)] b = append_row(rho, append_row(alpha, shifts));
  y ~ student_t(2 + excess, within * b + level[spell], sigma);
  level ~ normal_id_glm(by_spell, g0, append_row(b, append_row(kappa, g)), effect_sd);
  excess ~ gamma(2, 0.1);
  initial ~ normal_id_glm(means, p0, p, initial_sd);
  rho ~ normal(0.5, 0.5);
  alpha ~ student_t(3, 0, sigma * w);
  shifts ~ normal(0, 0.5);
  [kappa, g0, p0, sigma, effect_sd, initial_sd] ~ std_normal();
  g ~ std_normal();
  p ~ std_normal();
  w ~ normal(0, 2);
}
generated quantities {
  vector[terms + 4] judged = append_row(to_slopes * alpha, [kappa, w, 2 + excess, rho]');
}
