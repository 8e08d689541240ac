"""Our fits to the public data sets, beside the published ones."""

from benchmarks.studies import SHARED, print_header, print_row
from tests.support import published


def main() -> None:
    data = SHARED / "data"
    print_header("data", "figure", "ours", "published")
    log_likelihood, bic, gap = published.dentistry(data)
    print_row(["dentistry", "log likelihood", f"{log_likelihood:.2f}", -7465.38])
    print_row(["dentistry", "BIC", f"{bic:.2f}", 15021.64])
    print_row(["dentistry", "largest gap in an expected count", f"{gap:.2f}", ""])
    log_likelihood, variance, gap = published.wind(data, "per-domain")
    print_row(["wind_writing", "log likelihood", f"{log_likelihood:.2f}", -23029.75])
    print_row(["wind_writing", "variance of ability", f"{variance:.2f}", 8.79])
    print_row(["wind_writing", "largest gap in severity, steps per domain", f"{gap:.3f}", ""])
    print_row(["wind_writing", "the same, shared steps", f"{published.wind(data, 'shared')[2]:.3f}", ""])
    correlation = published.ellipse(data)
    print_row(["ellipse", "rank correlation of severities", f"{correlation:.3f}", ""])
    correlation = published.ellipse(data, **published.FREE_ABILITIES)
    print_row(["ellipse", "the same, with the SD of ability held at 10", f"{correlation:.3f}", ""])
    log_likelihood, modes, errors = published.carcinoma(data)
    print_row(["carcinoma", "log likelihood", f"{log_likelihood:.2f}", -317.26])
    print_row(["carcinoma", "largest d, largest SE", f"{modes.max():.1f}, {errors.max():.1f}", "infinite"])


if __name__ == "__main__":
    main()
