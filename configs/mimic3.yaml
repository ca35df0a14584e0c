# Prescribing in MIMIC-III. Add --data.root.
model:
  search:
    max_rules: 5
data:
  class_path: lfir.datamodules.MimicData
  init_args:
    validation: 0.0
    drugs:
      antibiotic: "cillin|bactam|\\bcef|\\bcephal|cephradine|penem|floxacin|\\bcipro\\b|cycline|\
        thromycin|vancomycin|vancin\\b|clindamycin|daptomycin|fosfomycin|gentamicin|tobramycin|\
        amikacin|neomycin|kanamycin|streptomycin|metronidazole|tinidazole|zolid|sulfameth|\
        sulfadiazine|sulfisoxazole|trimethoprim|aztreonam|nitrofurantoin|rifampin|colisti|\
        polymyxin|chloramphenicol|fidaxomicin|quinupristin|\\b(ancef|augmentin|avelox|azactam|\
        bactrim|biaxin|cleocin|cubicin|flagyl|fortaz|invanz|keflex|kefzol|levaquin|macrobid|\
        macrodantin|maxipime|merrem|primaxin|rocephin|septra|synercid|timentin|tygacil|unasyn|\
        vancocin|vibramycin|zithromax|zosyn|zyvox)\\b"
      potassium: "(^|\\* *)potassium (chl|phos|acetate|bicarb|citrate|gluconate)|\
        \\b(kcl|k-dur|k-lor|k-phos|klor-con|micro-k)\\b"
      diuretic: "semide|bumetanide|thiazide|metolazone|spironolactone|eplerenone|amiloride|\
        acetazolamide|chlorthalidone|ethacryn|indapamide|triamterene|\\b(aldactone|bumex|demadex|\
        diamox|diuril|dyazide|edecrin|hctz|inspra|lasix|maxzide|zaroxolyn)\\b"
      vasopressor: "(^|\\* *)(norepinephrine|epinephrine( hcl)? *$|phenylephrine|vasopressin|\
        dopamine|angiotensin ii|giapreza|levophed|neo-?synephrine|pitressin|vasostrict)"
      insulin: "insulin|\\b(apidra|aspart|detemir|glargine|humalog|humulin|lantus|levemir|lispro|\
        novolin|novolog|toujeo|tresiba)\\b"
    ignored_routes: ".*(EYE|EAR).*|O[DSU]|A[DSU]|TP|NU|NAS|IH|NEB|DIALYS|DWELL|IRR"
