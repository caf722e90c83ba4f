// The cross-classified factor model of Lai's talk, with the priors of `scalegauge reliability --bayes`.
//
// The effects of persons and occasions on each item are parameters. The persons' are centred, as the data determine
// them well; the occasions' are not, as their variances are near zero. The factor scores of persons and rows are
// integrated out, which spares the sampler one parameter for each, and each normal density is one matrix expression.
functions {
  real rows_normal(matrix deviations, matrix covariance) {
    return -0.5 * (rows(deviations) * log_determinant_spd(covariance)
                   + trace(mdivide_left_spd(covariance, crossprod(deviations))));
  }
}
data {
  int<lower=1> n_rows, n_items, n_persons, n_occasions;
  matrix[n_rows, n_items] answers;  // standardised
  array[n_rows] int<lower=1, upper=n_persons> person;
  array[n_rows] int<lower=1, upper=n_occasions> occasion;
  vector[n_items] item_sd;
  real harmonic_size, occasion_share;  // h and q of omega_b
}
parameters {
  row_vector[n_items] item_mean, loading;  // the loadings are those of the within level
  real<lower=0> person_sd, occasion_sd;  // of the factor, at loadings with a mean square of 1
  vector<lower=0>[n_items] person_residual_sd, occasion_residual_sd, within_residual_sd;
  matrix[n_persons, n_items] of_person;
  vector[n_occasions] occasion_factor;
  matrix[n_occasions, n_items] occasion_residual;
}
transformed parameters {
  real within_sd = sqrt(dot_self(loading) / n_items);
}
model {
  row_vector[n_items] direction = loading / within_sd;
  matrix[n_items, n_items] shape = direction' * direction;
  matrix[n_occasions, n_items] of_occasion
    = occasion_factor * (occasion_sd * direction) + diag_post_multiply(occasion_residual, occasion_residual_sd);
  target += rows_normal(answers - of_person[person] - of_occasion[occasion],
                        add_diag(square(within_sd) * shape, square(within_residual_sd)));
  target += rows_normal(of_person - rep_matrix(item_mean, n_persons),
                        add_diag(square(person_sd) * shape, square(person_residual_sd)));
  occasion_factor ~ std_normal();
  to_vector(occasion_residual) ~ std_normal();

  item_mean ~ normal(0, 2);
  [person_sd, occasion_sd, within_sd] ~ student_t(3, 0, 1);
  target += -(n_items - 1) * log(within_sd);  // from polar coordinates: the direction is uniform
  person_residual_sd ~ student_t(3, 0, 1);
  occasion_residual_sd ~ student_t(3, 0, 1);
  within_residual_sd ~ student_t(3, 0, 1);
}
generated quantities {
  real omega_2l, omega_b, omega_w;
  {
    vector[3] common = square(loading * item_sd / within_sd * [person_sd, occasion_sd, within_sd]');
    vector[3] total = common + [dot_self(item_sd .* person_residual_sd), dot_self(item_sd .* occasion_residual_sd),
                                dot_self(item_sd .* within_residual_sd)]';
    omega_2l = sum(common) / sum(total);
    omega_b = common[1] / (total[1] + occasion_share * total[2] + total[3] / harmonic_size);
    omega_w = sum(common[2:3]) / sum(total[2:3]);
  }
}
