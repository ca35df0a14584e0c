# The paper's adversarial objective in place of the likelihood.
model:
  objective:
    class_path: lfir.irl.adversarial.Adversarial
