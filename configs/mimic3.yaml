# Prescribing in MIMIC-III. Add --data.root.
model:
  objective:
    class_path: lfir.irl.objectives.Likelihood
    init_args:
      l2: 6.0
  search:
    max_rules: 5
    penalty: 0.1
data:
  class_path: lfir.datamodules.MimicData
  init_args:
    validation: 0.0
    drugs:
      antibiotic: "cillin|^cef|^cephal|penem|floxacin|cycline|thromycin|vancomycin|clindamycin|daptomycin|gentamicin|tobramycin|amikacin|metronidazole|linezolid|sulfameth|aztreonam|nitrofurantoin|rifampin|colisti"
      potassium: "^potassium (chloride|phosphate|acetate|bicarbonate|citrate)"
      diuretic: "semide|bumetanide|thiazide|metolazone|spironolactone|eplerenone|amiloride|acetazolamide|chlorthalidone|ethacryn"
      vasopressor: "^(norepinephrine|epinephrine( hcl)? *$|phenylephrine|vasopressin|dopamine)"
      insulin: "insulin|humalog|humulin|novolog|lantus"
    ignored_routes: ".*(EYE|EAR).*|O[DSU]|A[DSU]|TP|NU|NAS|IH|NEB|DIALYS|DWELL|IRR"
