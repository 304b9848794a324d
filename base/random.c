/* SPDX-License-Identifier: LGPL-2.1-or-later */
/* Draws from the normal and the gamma distribution. */

#include "base/random.h"

#include <math.h>

double random_normal(Random *random) {
        double radius = sqrt(-2 * log(random_unit(random)));

        return radius * cos(2 * M_PI * random_unit(random));
}

/* Marsaglia and Tsang's method, which needs a shape of 1 or more; a smaller one is drawn one higher and
 * scaled down. */
double random_gamma(Random *random, double shape) {
        if (!(shape > 0))
                return 0;

        double scale = shape < 1 ? pow(random_unit(random), 1 / shape) : 1;
        double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3, c = 1 / sqrt(9 * d);

        for (;;) {
                double x = random_normal(random), root = 1 + c * x, v = root * root * root;

                if (root > 0 && log(random_unit(random)) < x * x / 2 + d * (1 - v + log(v)))
                        return d * v * scale;
        }
}
