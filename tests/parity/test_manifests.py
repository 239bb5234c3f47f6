"""examples/kubernetes against the schemas of Kubernetes and Kubeflow Trainer."""

from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from kubeflow_trainer_api.models import TrainerV1alpha1TrainJob

EXAMPLES = Path(__file__).resolve().parents[2] / "examples" / "kubernetes"


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_the_indexed_job_and_its_service_fit_the_schema(version):
    service, job = yaml.safe_load_all((EXAMPLES / "indexed-job.yaml").read_text())
    for resource in (service, job):
        kubernetes_validate.validate(resource, version, strict=True)
    job["spec"]["completionModes"] = "Indexed"
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(job, version, strict=True)


def test_the_train_job_fits_kubeflows_schema():
    def known_part(resource):
        return TrainerV1alpha1TrainJob.from_dict(resource).to_dict()

    def holds(whole, part):
        if isinstance(part, dict):
            return all(key in whole and holds(whole[key], value) for key, value in part.items())
        if isinstance(part, list):
            return all(holds(*pair) for pair in zip(whole, part, strict=True))
        return whole == part

    job = yaml.safe_load((EXAMPLES / "trainjob.yaml").read_text())
    assert holds(known_part(job), job)
    job["spec"]["trainer"]["nodes"] = 2
    assert not holds(known_part(job), job)
