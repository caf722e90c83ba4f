"""Does a scale work alike in several groups? Factor models with means, under more and more equalities."""
